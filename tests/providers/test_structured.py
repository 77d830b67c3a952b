import json

import pytest

from tests.providers.exchange import HELLO, chat, error, provider, read, sent
from worker.providers.reading import Blame

FIELDS = {"reasoning": {"type": "string"}, "answer": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["reasoning", "answer"]}
CLOSED = SCHEMA | {"additionalProperties": False}
GOOD = {"reasoning": "Use ``` here", "answer": 4}


def answer(content, finish="stop", model=None, repair=None):
    return read(model or provider(), chat(content, finish), response_schema=SCHEMA, repair=repair).answer


@pytest.mark.parametrize(
    ("wanted", "kinds"),
    [
        ("json_schema", "moonshot gemini openrouter vllm llama.cpp ollama generic"),
        ("json_object", "deepseek dashscope zhipu"),
        (None, "anthropic-openai"),
    ],
)
def test_each_provider_is_asked_as_it_allows(wanted, kinds):
    for kind in kinds.split():
        body = sent(provider(kind), response_schema=SCHEMA)
        assert body.get("response_format", {}).get("type") == wanted, kind
        assert 'JSON Schema:\n{"type":"object","properties":{"reasoning"' in body["messages"][0]["content"]
    assert "response_format" not in sent(provider(structured_output="prompt"), response_schema=SCHEMA)


@pytest.mark.parametrize("kind", ["openai", "azure"])
def test_strict_mode_closes_objects_and_keeps_their_order(kind):
    body = sent(provider(kind), response_schema=SCHEMA)
    assert body["response_format"]["json_schema"] == {"name": "answer", "schema": CLOSED, "strict": True}
    assert list(body["response_format"]["json_schema"]["schema"]["properties"]) == ["reasoning", "answer"]
    assert body["messages"] == HELLO


@pytest.mark.parametrize(
    ("schema", "wanted"),
    [
        (SCHEMA | {"required": ["answer"]}, {"type": "json_object"}),
        (SCHEMA | {"additionalProperties": True}, {"type": "json_object"}),
        (SCHEMA | {"properties": FIELDS | {"answer": {"not": {"type": "null"}}}}, {"type": "json_object"}),
        (SCHEMA | {"properties": FIELDS | {"answer": {"type": "object"}}}, {"type": "json_object"}),
        ({"type": "array"}, None),
    ],
)
def test_what_strict_mode_would_refuse_goes_in_the_prompt(schema, wanted):
    body = sent(provider("openai"), response_schema=schema)
    assert (body.get("response_format"), body["messages"][0]["role"]) == (wanted, "system")


def test_anthropic_takes_the_schema_in_output_config():
    model = provider("anthropic", params={"output_config": {"effort": "low"}})
    native = sent(model, response_schema=SCHEMA)
    assert native["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": CLOSED}}
    bounded = sent(
        model, response_schema=SCHEMA | {"properties": FIELDS | {"answer": {"type": "integer", "minimum": 1}}}
    )
    assert bounded["output_config"] == {"effort": "low"}
    assert "minimum" in bounded["system"][0]["text"]


def test_the_instruction_joins_the_tasks_system_message():
    system, user = sent(provider(), response_schema=SCHEMA, messages=[{"role": "system", "content": "Ours"}, *HELLO])[
        "messages"
    ]
    assert system["content"].startswith("Ours\n\nAnswer with only JSON")
    assert [user] == HELLO


@pytest.mark.parametrize("form", ["%s", "```json\n%s\n```", "Here:\n```\n%s\n```\nDone.", "<think>{} ```</think>\n%s"])
def test_the_answer_is_found(form):
    result = answer(content := form % json.dumps(GOOD))
    assert (result["json"], result["text"]) == (GOOD, content)


@pytest.mark.parametrize(
    "content", ["Sure!", '{"reasoning": "", "answer": NaN}', "[" * 5000, '{"answer": 1}', "x" * 10**6], ids=len
)
def test_a_bad_answer_is_sent_back_bounded(content):
    failure = answer(content)
    assert (failure.blame, failure.type) == (Blame.ANSWER, "invalid_output")
    assert len(failure.repair) < 10_000


def test_repairs_say_what_was_wrong_and_run_out():
    bad = '{"reasoning": "", "answer": "private"}'
    first = answer(bad)
    *_, echoed, request = sent(provider(), response_schema=SCHEMA, repair=first.repair)["messages"]
    assert echoed == {"role": "assistant", "content": bad}
    assert "/answer" in request["content"]
    assert "private" not in first.message
    assert answer(json.dumps(GOOD), repair=first.repair)["json"] == GOOD
    last = answer(bad, repair=answer(bad, repair=first.repair).repair)
    assert (last.blame, last.type, last.repair) == (Blame.REQUEST, "invalid_output", None)
    assert answer(bad, model=provider(max_repairs=0)).blame is Blame.REQUEST


def test_a_repair_from_a_newer_release_starts_afresh():
    newer = b'{"version": 2, "problem": "p"}'
    assert sent(provider(), response_schema=SCHEMA, repair=newer) == sent(provider(), response_schema=SCHEMA)


def test_json_cut_short_by_the_cap_is_final():
    assert answer('{"reasoning": "Lo', "length").blame is Blame.REQUEST


def test_a_refusal_is_not_repaired():
    result = read(provider(), chat(None, refusal="No."), response_schema=SCHEMA).answer
    assert (result["refusal"], result["json"]) == ("No.", None)


def test_a_refused_response_format_is_dropped_once():
    refusal = error(message="This response_format type is unavailable now")
    first = read(provider(), refusal, 400, response_schema=SCHEMA).answer
    assert first.blame is Blame.ANSWER
    repair = answer("Sure!", repair=first.repair).repair
    assert "response_format" not in sent(provider(), response_schema=SCHEMA, repair=repair)
    assert read(provider(), refusal, 400, response_schema=SCHEMA, repair=first.repair).answer.blame is Blame.REQUEST
