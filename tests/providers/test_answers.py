import gzip
import json
from typing import get_args

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from llmspool.settings.models import ProviderName
from tests.providers.exchange import USAGE, chat, claude, provider, read, text
from worker.providers.reading import Blame, CallError

PRICES = {"input_price": 2, "output_price": 10}
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{not json"}}


def test_a_plain_answer_after_keep_alive_lines():
    assert read(provider(**PRICES), b"\n\n\n" + json.dumps(chat(reasoning_content="Hm")).encode()).answer == {
        "text": "Hi",
        "json": None,
        "finish_reason": "stop",
        "model": "answered",
        "usage": {"input_tokens": 100, "output_tokens": 20},
        "cost": 0.0004,
    }


@pytest.mark.parametrize(
    ("body", "headers", "shown"),
    [
        (chat(None, "tool_calls", tool_calls=[CALL]), {}, {"text": None, "tool_calls": [CALL]}),
        (
            chat(None, function_call={"name": "f"}),
            {},
            {"tool_calls": [{"type": "function", "function": {"name": "f"}}]},
        ),
        (chat(None, refusal="No."), {}, {"refusal": "No."}),
        (chat("Half", "length"), {}, {"truncated": True, "finish_reason": "length"}),
        (chat("Half"), {"x-dashscope-partialresponse": "true"}, {"truncated": True}),
        (chat([text("a"), {"type": "thinking", "text": "Hm"}, text("b")], "novel"), {}, {"text": "ab"}),
        (chat("a\0 \ud83d") | {"model": 3}, {}, {"text": "a\0 \ufffd", "model": "asked"}),
    ],
)
def test_what_a_result_shows(body, headers, shown):
    result = read(provider(), body, headers=headers).answer
    assert {name: result[name] for name in shown} == shown


@pytest.mark.parametrize(
    ("body", "blame", "error_type"),
    [
        (chat(None), Blame.ANSWER, "invalid_output"),
        (chat("  \n"), Blame.ANSWER, "invalid_output"),
        (chat("", reasoning="Hm"), Blame.ANSWER, "invalid_output"),
        (chat("", "length", reasoning_content="Hm"), Blame.REQUEST, "invalid_output"),
        (chat("<think>Hm, and", "length"), Blame.REQUEST, "invalid_output"),
        (chat("a a a", "repetition"), Blame.ANSWER, "invalid_output"),
        (chat("Ha", "content_filter"), Blame.REQUEST, "content_filtered"),
        (chat("Ha", "sensitive"), Blame.REQUEST, "content_filtered"),
        (chat("Ha", "model_context_window_exceeded"), Blame.REQUEST, "context_length"),
        *(
            (chat("Ha", finish), Blame.OUTAGE, "provider_error")
            for finish in ("insufficient_system_resource", "aborted", "network_error", "abort", "error")
        ),
        (chat() | {"choices": []}, Blame.OUTAGE, "provider_error"),
        (chat() | {"error": {"code": 502}}, Blame.OUTAGE, "provider_error"),
    ],
)
def test_a_200_without_an_answer_fails_and_is_still_paid_for(body, blame, error_type):
    reading = read(provider(**PRICES), body)
    assert (reading.answer.blame, reading.answer.type) == (blame, error_type)
    assert (reading.input_tokens, reading.output_tokens, reading.cost) == (100, 20, 0.0004)


def test_a_body_that_is_too_large_or_compressed():
    large = read(provider(), chat(), whole=False).answer
    assert (large.blame, large.type, large.possibly_billed) == (Blame.REQUEST, "invalid_output", True)
    packed = read(provider(), gzip.compress(to_json(chat())), headers={"content-encoding": "gzip"}).answer
    assert (packed.blame, packed.type) == (Blame.OUTAGE, "provider_error")
    assert "compressed" in packed.message
    assert read(provider(), chat(), headers={"content-encoding": "gzip"}).answer["text"] == "Hi"


@pytest.mark.parametrize("number", ["9" * 400, "9" * 4300, "9" * 5000, "1e999"], ids=len)
def test_huge_numbers(number):
    assert read(provider(), b'{"error": {"code": %b}}' % number.encode(), 400).answer.type == "invalid_request"
    schema = {"multipleOf": 0.7, "maximum": 1}
    assert read(provider(), chat(number), response_schema=schema).answer.type == "invalid_output"


@pytest.mark.parametrize(
    ("usage", "counts", "cost"),
    [
        (USAGE | {"completion_tokens_details": {"reasoning_tokens": 15}}, (100, 20), 400e-6),
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 10}}, (100, 20), 310e-6),
        (USAGE | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}, (100, 20), 280e-6),
        (USAGE | {"prompt_cache_hit_tokens": 900}, (100, 20), 200e-6),
        (USAGE | {"total_tokens": 200}, (100, 100), 1200e-6),
        (USAGE | {"prompt_tokens": 2**40}, (None, 20), None),
        (None, (None, None), None),
    ],
)
def test_usage_and_cost(usage, counts, cost):
    reading = read(provider(**PRICES, cached_input_price=0, cache_write_price=3), chat(usage=usage))
    assert ((reading.input_tokens, reading.output_tokens), reading.cost) == (counts, cost)


def test_cached_tokens_cost_the_input_price_unless_they_have_their_own():
    body = chat(usage=USAGE | {"prompt_cache_hit_tokens": 60})
    assert (read(provider(**PRICES), body).cost, read(provider(), body).cost) == (0.0004, None)


@pytest.mark.parametrize(
    ("kind", "cap", "metered"),
    [("openai", 500, 500), ("openai", 30, 100), ("azure", 500, 600), ("moonshot", 500, 600), ("deepseek", 500, 120)],
)
def test_what_counts_against_tokens_a_minute(kind, cap, metered):
    assert read(provider(kind), chat(), max_tokens=cap).metered_tokens == metered


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["\ud83d", "[1e999]", "```"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "error"]), inner),
    max_leaves=4,
)
SOUND = [
    chat("{}", tool_calls=[CALL], refusal=None),
    chat('{"a": 1}', usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 1}}),
    claude(text("{}"), {"type": "tool_use", "id": "c", "name": "f", "input": {}}, cache_read_input_tokens=1),
    {"error": {"code": 429, "type": "t", "message": "try again in 1s", "details": [{"retryDelay": "1s"}]}},
]
HEADERS = ["retry-after", "retry-after-ms", "content-encoding", "x-ratelimit-limit-tokens", "x-ratelimit-reset"]


@st.composite
def damaged(draw, value):
    if not isinstance(value, dict | list | tuple) or not value or draw(st.integers(0, 5)) == 5:
        return draw(ANY_JSON)
    value = dict(value) if isinstance(value, dict) else list(value)
    place = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[place] = draw(damaged(value[place]))
    return value


@seed(5)
@settings(max_examples=300, deadline=None, database=None)
@given(
    kind=st.sampled_from(get_args(ProviderName)) | st.just("anthropic"),
    body=st.sampled_from(SOUND).flatmap(damaged) | st.binary(),
    status=st.sampled_from([200, 200, 200, 400, 429, 500]),
    headers=st.dictionaries(st.sampled_from(HEADERS).map(str.encode), st.binary(), max_size=2),
    task=st.sampled_from([{}, {"response_schema": {"type": "object"}}]),
)
def test_reading_never_raises(kind, body, status, headers, task):
    answer = read(provider(kind, **PRICES), body, status, headers | {b"x-ratelimit-remaining": b"0"}, **task).answer
    if isinstance(answer, CallError):
        assert b"\0" not in answer.message.encode()
        assert 0 <= answer.retry_after <= 86_400
    else:
        assert json.loads(to_json(answer))["model"]
