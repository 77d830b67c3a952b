import pytest

from tests.providers.exchange import HELLO, claude, prepare, provider, read, sent, text
from worker.providers.reading import Blame

CLAUDE = provider("anthropic", input_price=2, output_price=10, cached_input_price=0.2, cache_write_price=2.5)


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def call(call_id, arguments):
    return {"id": call_id, "type": "function", "function": {"name": "tide", "arguments": arguments}}


def use(call_id, arguments):
    return {"type": "tool_use", "id": call_id, "name": "tide", "input": arguments}


def test_a_conversation_is_translated():
    pdf = {"type": "file", "file": {"file_data": "data:application/pdf;base64,BB"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": [cached := text("Long") | {"cache_control": {"type": "ephemeral"}}]},
        {"role": "user", "name": "a", "content": [image("data:image/png;base64,AA"), image("http://127.0.0.1/a"), pdf]},
        {"role": "assistant", "content": "", "tool_calls": [call("tide:0", '{"at":1}'), call("c2", "")]},
        {"role": "tool", "tool_call_id": "tide:0", "content": "High"},
        {"role": "tool", "tool_call_id": "c2", "content": "Low"},
    ]
    media = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}},
        {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/a"}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "BB"}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "tide_0", "content": [text("High")]},
        {"type": "tool_result", "tool_use_id": "c2", "content": [text("Low")]},
    ]
    assert sent(CLAUDE, messages=messages, params={"stop": "END", "seed": 1, "user": "u", "top_k": 3}) == {
        "model": "asked",
        "max_tokens": 4096,
        "system": [text("Be brief."), cached],
        "messages": [
            {"role": "user", "content": media},
            {"role": "assistant", "content": [use("tide_0", {"at": 1}), use("c2", {})]},
            {"role": "user", "content": results},
        ],
        "stop_sequences": ["END"],
        "metadata": {"user_id": "u"},
        "top_k": 3,
    }


@pytest.mark.parametrize(
    ("params", "choice"),
    [
        ({"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}),
        ({"tool_choice": "required"}, {"type": "any"}),
        ({"tool_choice": "none", "parallel_tool_calls": False}, {"type": "none"}),
        ({"tool_choice": {"type": "function", "function": {"name": "tide"}}}, {"type": "tool", "name": "tide"}),
    ],
)
def test_tools_are_translated(params, choice):
    tool = {"type": "function", "function": {"name": "tide", "description": "d", "parameters": {"type": "object"}}}
    body = sent(CLAUDE, params=params | {"tools": [tool]})
    assert body["tools"] == [{"name": "tide", "description": "d", "input_schema": {"type": "object"}}]
    assert (body["tool_choice"], "parallel_tool_calls" in body) == (choice, False)


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "system", "content": "Alone"}],
        [{"role": "user", "content": [{"type": "input_audio"}]}],
        [{"role": "user", "content": [image("data:image/png,raw")]}],
        [*HELLO, {"role": "assistant", "tool_calls": [call("c", "{not json")]}],
        [*HELLO, {"role": "assistant", "tool_calls": 3}],
        [*HELLO, {"role": "tool", "content": "No id"}],
    ],
)
def test_what_cannot_be_sent_is_the_requests_fault(messages):
    failure = prepare(CLAUDE, messages=messages)
    assert (failure.blame, failure.type) == (Blame.REQUEST, "invalid_request")


def test_an_answer_reads_like_any_other():
    blocks = {"type": "thinking", "thinking": "Hm"}, text("One "), text("moment."), use("c", {"at": 1})
    reading = read(
        CLAUDE, claude(*blocks, stop="tool_use", cache_read_input_tokens=1000, cache_creation_input_tokens=40)
    )
    assert reading.answer == {
        "text": "One moment.",
        "json": None,
        "finish_reason": "tool_calls",
        "tool_calls": [call("c", '{"at":1}')],
        "model": "answered",
        "usage": {"input_tokens": 1140, "output_tokens": 20},
        "cost": 0.0007,
    }
    assert reading.metered_tokens == 160


@pytest.mark.parametrize(
    ("stop", "shown"),
    [
        ("end_turn", {"finish_reason": "stop"}),
        ("stop_sequence", {"finish_reason": "stop"}),
        ("max_tokens", {"finish_reason": "length", "truncated": True}),
        ("pause_turn", {"truncated": True}),
        ("refusal", {"refusal": "The model declined."}),
    ],
)
def test_stop_reasons(stop, shown):
    assert read(CLAUDE, claude(text("Hi"), stop=stop)).answer.items() >= shown.items()


@pytest.mark.parametrize(
    ("body", "blame", "error_type"),
    [
        (claude(), Blame.ANSWER, "invalid_output"),
        (claude({"type": "thinking", "thinking": "Hm"}, stop="max_tokens"), Blame.REQUEST, "invalid_output"),
        (claude(text("Hi"), stop="model_context_window_exceeded"), Blame.REQUEST, "context_length"),
        (claude(text("Hi"), stop="schema_enforcement_failed"), Blame.ANSWER, "invalid_output"),
    ],
)
def test_stops_that_are_failures(body, blame, error_type):
    failure = read(CLAUDE, body).answer
    assert (failure.blame, failure.type) == (blame, error_type)
