"""Whatever the provider sent, /v1 answers in OpenAI's form."""

import json

import pytest
from openai.types.chat import ChatCompletion

from llmspool.batches.answers import success, token_details
from llmspool.batches.requests import CHAT
from tests.providers.exchange import chat, claude, provider, read, text
from worker.http_connection import Reply
from worker.providers.reading import Blame


def answered(kind, response):
    result = read(provider(kind), response).answer
    body = success(CHAT, "task-1", json.dumps(result).encode(), json.dumps(response).encode())
    return ChatCompletion.model_validate(body), token_details(body)


def test_anthropics_answer_becomes_a_chat_completion():
    call = {"type": "tool_use", "id": "toolu_1", "name": "look_up", "input": {"city": "Oslo"}}
    answer, details = answered("anthropic", claude(text("Hm."), call, stop="tool_use", cache_read_input_tokens=50))
    [choice] = answer.choices
    assert (choice.message.content, choice.finish_reason) == ("Hm.", "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"city":"Oslo"}'
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens, details) == (150, 170, (50, 0))
    assert answered("anthropic", claude(stop="refusal"))[0].choices[0].message.refusal == "The model declined."


def test_a_loose_answer_is_made_whole_and_keeps_what_it_has_besides():
    answer, _ = answered(None, chat([text("Hi")], finish=None, usage=None, reasoning_content="Hm."))
    [choice] = answer.choices
    assert (choice.message.content, choice.message.reasoning_content, choice.finish_reason) == ("Hi", "Hm.", "stop")
    assert answer.usage is None


def embed(model):
    return model.prepare(b'{"input": ["a"], "params": {"dimensions": 8}}', idempotency_key="k", default_cap=100)


def test_embeddings_go_to_their_own_url_with_no_cap():
    prepared = embed(
        model := provider("azure", base_url="https://x.openai.azure.com/openai/deployments/d?api-version=1")
    )
    assert prepared.embeds
    assert model.embeddings_url == "https://x.openai.azure.com/openai/deployments/d/embeddings?api-version=1"
    assert json.loads(prepared.body) == {"input": ["a"], "dimensions": 8, "model": "asked"}
    assert "no embeddings" in embed(provider("anthropic")).message


@pytest.mark.parametrize(("numbers", "blame"), [(0, Blame.OUTAGE), (600_000, Blame.REQUEST)])
def test_a_response_with_no_usable_embeddings_is_no_success(numbers, blame):
    model, body = provider(), json.dumps({"data": [{"embedding": [0] * numbers}]}).encode()
    assert model.read(embed(model), Reply(200, {}, body, True)).answer.blame is blame
