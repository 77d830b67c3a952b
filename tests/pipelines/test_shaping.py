"""What a record becomes, through `pipeline try`, and the configs that are refused."""

import contextlib
import json
from pathlib import Path

import jsonschema_rs
import pytest
from typer.testing import CliRunner

from cli.main import app
from llmspool.kafka.topics import Topics
from llmspool.pipelines.records import Blocked
from llmspool.pipelines.submit_messages import json_schema
from llmspool.pipelines.trial import try_sample
from llmspool.refusals import Conflict
from llmspool.settings import SettingError, Settings, load_settings
from tests.pipelines.conftest import EXAMPLES
from tests.pipelines.registry import Registry, avro_order, framed
from tests.unit.test_settings import clean_environment  # noqa: F401

BASIC = {"source": "in", "output": "out", "prompt": "{{ body }}"}
MODEL = {"model_base_url": "http://127.0.0.1:1", "model_name": "m"}


def task_of(record, name="p", key=None, settings=(), **config):
    value = record if isinstance(record, bytes) else json.dumps(record).encode()
    return try_sample(Settings(pipelines={"p": BASIC | config}, **dict(settings)), name, value, key, {"team": b"red"})


def prompt_of(record, **config):
    task = task_of(record, **config)
    return task and task["messages"][-1]["content"]


def event(status, **more):
    return {"v": 1, "id": "e", "type": f"task.{status}", "data": {"result": {"text": "two", "json": None}}} | more


@pytest.mark.parametrize(
    ("record", "config", "expected"),
    [
        ({"body": "{{ 7 * 7 }} {% raw %} <b>&"}, {}, "{{ 7 * 7 }} {% raw %} <b>&"),
        (b'\xef\xbb\xbf{"body": "a\\ud800\\u0000"}\r\n', {}, "a\ufffd\0"),
        ({"a": None, "b": [True, "é"]}, {"prompt": "{{ a }}|{{ b }}|{{ b | tojson }}"}, '|[true,"é"]|[true,"é"]'),
        ({"o": {"items": [1]}}, {"prompt": "{{ o.items }} {{ gone | default('-') }}"}, "[1] -"),
        ({"a": {"b": 1}, "c": 2}, {"select": "{x: a.b}", "prompt": "{{ record }}"}, '{"x":1}'),
        ([1, 2], {"prompt": "{{ value }}"}, "[1,2]"),
        ({"body": "x", "n": 0}, {"filter": "n"}, "x"),
        ({"body": "x", "n": 1}, {"filter": "n > `1`"}, None),
        ({"body": "x"}, {"filter": "_kafka.headers.team == 'blue'"}, None),
        ({"body": "abcdef"}, {"truncate": 4}, "abcd[…]"),
        ({"body": "abcdef"}, {"truncate": 2, "truncate_keep": "end"}, "[…]ef"),
        ({"body": "abcdef"}, {"truncate": 3, "truncate_keep": "both"}, "a[…]ef"),
        ({"body": "is 4111111111111111 mine"}, {"truncate": 12, "redact": ["card"]}, "is [card] mi[…]"),
        ({"name": "Jo"}, {"select": "{body: name}", "redact_fields": ["name"]}, "[redacted]"),
        (event("failed"), {}, None),
        (event("failed"), {"after": ["failed"], "prompt": "{{ type }}"}, "task.failed"),
        (event("succeeded", pipeline="b", answers={"a": 1}), {"prompt": "{{ answers }}"}, '{"a":1,"b":"two"}'),
        (event("succeeded", pipeline="b", answers={"p": 1}), {}, None),
    ],
)
def test_a_record_becomes_its_prompt(record, config, expected):
    assert prompt_of(record, **config) == expected


@pytest.mark.parametrize(
    ("record", "config", "said"),
    [
        (b'{"body": "secret \xe9"}', {}, "not UTF-8 JSON"),
        (b"secret \xe9", {"format": "text"}, "not UTF-8 text"),
        (b"[" * 5000, {}, "recursion"),
        ({"bdoy": "secret"}, {}, "'body' is undefined"),
        ({"body": " "}, {}, "empty"),
        ({"body": {"a": "secret"}}, {"prompt": "{{ body.keys }}"}, "no field 'keys'"),
        ({"body": "secret"}, {"prompt": "{{ body.__class__.__mro__ }}"}, "sandbox"),
        ({"body": "secret"}, {"prompt": "{{ body + 1 }}"}, "TypeError"),
        ({"body": "secret"}, {"filter": "abs(body)"}, r"filter: abs\(\) needs number"),
        ({"body": "secret"}, {"ordering_key": "id"}, "ordering_key: finds nothing"),
        ({"body": "secret"}, {"images": "body"}, "images: finds neither"),
        ({"body": "secret", "url": "s3://other/a.png"}, {"images": "url"}, "buckets"),
        ({"body": "secret", "n": 2**70}, {"carry": "@"}, "could not be made"),
        ({"body": "secret" * 200}, {"settings": {"max_request_bytes": 1024}}, "over the limit"),
        ({"taskId": "a", "content": "secret", "temperature": 1}, {"name": "submit"}, "temperature"),
        ({"taskId": "a", "content": " "}, {"name": "submit"}, "content: must not be empty"),
        ({"content": "secret"}, {"name": "submit"}, "taskId: Field required"),
    ],
)
def test_a_dead_letter_says_why_and_quotes_nothing(record, config, said):
    with pytest.raises(Conflict, match=said) as refusal:
        task_of(record, **config)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("config", "is_pseudonym"),
    [
        ({"ordering_key": "id"}, False),
        ({"ordering_key": "long"}, True),
        ({"ordering_key": "mail", "redact": ["email"]}, True),
        ({"ordering_key": "to_number(id)", "redact_fields": ["id"]}, True),
        ({"ordering_key": "_kafka.key", "redact_fields": ["mail"]}, False),
        ({"ordering_key": "_kafka.key", "redact_fields": ["id"]}, True),
        ({"ordering_key": "_kafka.key", "redact_fields": ["_kafka.key"]}, True),
    ],
)
def test_a_key_that_redaction_would_change_is_a_pseudonym(config, is_pseudonym):
    task = task_of({"body": "x", "id": "77", "mail": "jo@example.com", "long": "x" * 300}, key="77", **config)
    assert task["ordering_key"].startswith("anon-") if is_pseudonym else task["ordering_key"] == "77"


def test_a_binary_record_is_an_image():
    [_, image] = prompt_of(b"\xff\xd8\xff\xe0", format="binary", images="value", prompt="What is it?")
    assert image["image_url"]["url"] == "data:image/jpeg;base64,/9j/4A=="


def test_records_are_read_through_a_schema_registry():
    with contextlib.closing(Registry()) as registry:
        registry.schemas[2] = {"schemaType": "JSON", "schema": json.dumps({"type": "object", "required": ["body"]})}
        avro = {"settings": {"schema_registry": {"url": registry.url}}, "format": "avro", "prompt": "{{ record }}"}
        checked = avro | {"format": "json_schema"}
        assert json.loads(prompt_of(avro_order("é"), **avro)) == {
            "note": "é",
            "at": "2027-01-01T00:00:00Z",
            "photo": "//4=",
        }
        assert prompt_of(framed(2, b'{"body": 1}'), **checked) == prompt_of({"body": 1}, **avro) == '{"body":1}'
        for record, config in ((avro_order("secret")[:-5], avro), (framed(2, b'{"secret": 1}'), checked)):
            with pytest.raises(Conflict, match="does not fit its schema") as refusal:
                task_of(record, **config)
            assert "secret" not in str(refusal.value)
        for registry.failure in ((401, "{}"), (404, "Not here"), (200, "<html>"), (200, "{}")):
            with pytest.raises(Blocked):
                task_of(avro_order("a"), **avro)


@pytest.mark.parametrize(
    ("pipelines", "said"),
    [
        ({"p": {"output": "in"}}, "loop.*in -> p -> in"),
        ({"p": {"source": "llm.results", "output": None}}, "loop"),
        (
            {
                "p": {},
                "q": {"source": "out", "output": "x", "response_schema": {}, "routes": [{"when": "a", "topic": "in"}]},
            },
            "loop",
        ),
        ({"p": {"output": "llm.submit"}}, "own topics"),
        ({"p": {"source": "llm.jobs.dlq"}}, "own topics"),
        ({"p": {"group": "g"}, "q": {"group": "g"}}, "pipelines.q.group"),
        ({"submit": {}}, "built-in"),
        ({"p": {"routes": [{"when": "a", "topic": "t"}]}}, "response_schema"),
        ({"p": {"response_schema": "missing.json"}}, "missing.json cannot be read"),
        ({"p": {"response_schema": {"type": "nothing"}}}, "not a valid JSON Schema"),
        ({"p": {"filter": "a = 1"}}, "pipelines.p.filter: is not JMESPath"),
        ({"p": {"filter": "lower(a)"}}, "no function lower"),
        ({"p": {"prompt": "{{ a"}}, "pipelines.p.prompt"),
        ({"p": {"prompt": "{% include '/etc/hostname' %}"}}, "cannot include"),
        ({"p": {"redact": ["name"]}}, "pipelines.p.redact"),
        ({"p": {"redact_patterns": ["("]}}, "regular expression"),
        ({"p": {"start": "2027-01-02T09:30:00"}}, "with its zone"),
        ({"p": {"format": "avro"}}, "SCHEMA_REGISTRY"),
        ({"p": {"model": "other"}}, "pipelines.p.model"),
        ({"p": {"params": {"n": 5}}}, "may not set n"),
        ({"p": {"fliter": "a"}}, "pipelines.p.fliter"),
    ],
)
def test_a_wrong_config_is_refused(pipelines, said):
    with pytest.raises(SettingError, match=said):
        Topics(load_settings(pipelines={name: BASIC | each for name, each in pipelines.items()}, **MODEL))


def test_try_needs_only_the_config(monkeypatch):
    monkeypatch.setenv("LLMSPOOL_CONFIG", str(EXAMPLES / "ticket-triage" / "llmspool.toml"))
    ticket = {"status": "open", "subject": "Hi", "body": "From jo@example.com", "customer": {"id": 7}}
    shown = CliRunner().invoke(app, ["pipeline", "try", "triage"], json.dumps(ticket)).stdout
    assert "Subject: Hi\nFrom [email]\n" in shown and "ordering_key: 7" in shown
    assert json.loads(CliRunner().invoke(app, ["pipeline", "try", "triage", "--json"], "{}").stdout) == {
        "skipped": True
    }


def test_the_published_schema_is_that_of_the_three_shapes():
    published = json.loads((Path(__file__).parents[2] / "docs/schemas/submit.json").read_text())
    assert published == json_schema(), "run: python -m llmspool.pipelines.submit_messages > docs/schemas/submit.json"
    for shape in ("Submission", "MinimalMessage", "Envelope"):
        [example] = published["$defs"][shape]["examples"]
        assert jsonschema_rs.is_valid(published, example) and prompt_of(example, name="submit")
    assert not jsonschema_rs.is_valid(published, {"taskId": "a"})
