import pytest

from llmspool.pipelines import matching
from llmspool.pipelines.redaction import Redactor
from llmspool.refusals import Invalid
from llmspool.settings.pipelines import PipelineSettings


def redactor(**settings):
    return Redactor(PipelineSettings(source="s", prompt="p", **settings))


EVERYTHING = redactor(redact=["email", "card", "id", "iban", "phone"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to jo.o'neil+x@mail.example.co.uk.", "Write to [email]."),
        ("<josé@exämple.de>", "<[email]>"),
        ("请联系zhang@example.com谢谢", "请联系[email]谢谢"),
        ("用户@例子.广告", "[email]"),
        ("Call +1 (415) 555-2671 now", "Call [phone] now"),
        ("555-123-4567 or (555) 123-4567x12", "[phone] or [phone]x12"),
        ("4155552671, 020 7946 0958", "[phone], [phone]"),
        ("电话13800138000请回，138-0013-8000", "电话[phone]请回，[phone]"),
        ("１３８００１３８０００", "[phone]"),
        ("13800138000 13900139000", "[phone] [phone]"),
        ("06 12 34 56 78 / +49 30 901820", "[phone] / [phone]"),
        ("on 2027-01-02 415-555-2671", "on 2027-01-02 [phone]"),
        ("4111 1111 1111 1111 12/29", "[card] 12/29"),
        ("no.7 4111111111111111, 3782-822463-10005", "no.7 [card], [card]"),
        ("7\t4000\t4111\t1111\t1111\t1111\t12", "7\t4000\t[card]\t12"),
        ("tel4155552671, Mobile13800138000", "tel[phone], Mobile[phone]"),
        ("卡号6212345678901265", "卡号[card]"),
        ("SSN 123-45-6789, NI QQ 12 34 56 C", "SSN [id], NI [id]"),
        ("身份证11010519491231002X。", "身份证[id]。"),
        ("to DE89 3704 0044 0532 0130 00 by Monday", "to [iban] by Monday"),
        ("to DE89-3704-0044-0532-0130-00.", "to [iban]."),
        ("MT84 MALT 0110 0001 2345 MTLC AST0 01S", "[iban]"),
        ("LC61 H E M M H E M M H E M M H E M M H E M M H E M M H E M M", "[iban]"),  # The furthest from a digit.
        ("+49 30 12.34.56.78", "[phone]"),
        ("GET /a?lang=en&email=bob@example.com", "GET /a?lang=en&email=[email]"),
        ("?email=john.doe%40example.com&tel=%2B14155552671", "?email=[email]&tel=%2[phone]"),
        ("card%204111111111111111", "card%20[card]"),
        (4111111111111111, "[card]"),
        (13800138000.0, "[phone]"),
    ],
)
def test_personal_data_is_found_as_people_write_it(text, expected):
    assert EVERYTHING.scrub(text) == expected
    if isinstance(text, str):
        for gap in ("word " * 12, "word " * 26, "word " * 60):
            assert EVERYTHING.scrub(f"{gap}{text} {gap}" * 2) == f"{gap}{expected} {gap}" * 2


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02 17:08:38.529102 took 1234 ms",
        "02.01.2027 09:30, from 192.168.100.200:8080",
        "order 12345 cost $1,299.00 in v1.2.3",
        "019b7d2e-4155-7526-8100-415555267100",
        "ratio 0.123456789 @channel",
        "0.4111111111111111 at -58.4111111111111111",
        "lodash@4.17.21",
        "2024\t2025\t2026\t2027",
        "build a4155552671",
        "09:30:00 +0000 1234 INFO",
        "at 10 20 30 a day",
        1_798_761_600,
        1_798_761_600_000,
        True,
    ],
)
def test_other_numbers_stay(text):
    assert EVERYTHING.scrub(text) == text


def test_named_fields_go_at_any_depth_and_through_lists():
    record = {
        "Password": 1,
        "order": {"customers": [{"name": {"first": "Jo"}, "id": 2}], "name": "Box"},
        "surname": "X",
    }
    shown, hidden = redactor(redact_fields=["password", "customers.name"]).hide_fields(record)
    customers = [{"name": "[redacted]", "id": 2}]
    assert shown == {"Password": "[redacted]", "order": {"customers": customers, "name": "Box"}, "surname": "X"}
    assert hidden == ["1", "Jo"]


def test_names_are_scrubbed_and_stay_apart():
    assert EVERYTHING.scrub({"a@example.com": 1, "b@example.com": 2}) == {"[email] 1": 1, "[email] 2": 2}


def test_a_pattern_that_runs_away_fails_its_record_alone(monkeypatch):
    monkeypatch.setattr(matching, "OWN_PATTERN_SECONDS", 0.1)
    own = redactor(redact=["email"], redact_patterns=[r"key \S+ \w+", r"(a+)+$"])
    with pytest.raises(Invalid, match="too long"):
        own.scrub("a" * 60 + "!")
    assert own.scrub(["key x@example.com two!"]) == ["[redacted]!"]


def test_a_long_text_is_searched_outside_the_worker(monkeypatch):
    monkeypatch.setattr(matching, "find", None)
    padding = "word " * 1000
    assert redactor(redact=["email"]).scrub(f"{padding}jo@example.com") == f"{padding}[email]"
