import json

from hypothesis import given, settings
from hypothesis import strategies as st

from llmspool.json_input import parse_leniently, parse_model
from llmspool.refusals import Refusal
from llmspool.tasks.submission import Submission

AWKWARD_TEXT = st.text(st.sampled_from(["\ud83d", "\ude00", "\\", "u", "d", "8", "3", '"', "\0", "😀"]))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(AWKWARD_TEXT)
def test_only_lone_surrogates_are_changed(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert parse_leniently(json.dumps(text).encode()) == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, 70), st.binary(max_size=3))
def test_a_damaged_body_is_read_or_refused_with_a_reason(position, damage):
    body = b'{"messages": [{"role": "user",\n"content": "Hi"}], "metadata": {"a": 1}}'
    try:
        assert parse_model(Submission, body[:position] + damage + body[position + 1 :]).messages
    except Refusal as refusal:
        assert ": " in str(refusal)
