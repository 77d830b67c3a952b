import json
import time
from email.utils import formatdate

import httpx
import pytest

from llmspool.settings import ModelSettings
from worker.http import retry_after
from worker.providers.errors import sort_error
from worker.providers.openai import OpenAiChat


@pytest.mark.parametrize(
    ("status", "body", "error_type", "final"),
    [
        (429, {"error": {"code": "rate_limit_exceeded", "message": "Rate limit reached"}}, "provider_error", False),
        (429, {"error": {"code": "rate_limit_exceeded", "message": "Request too large"}}, "invalid_request", True),
        (400, {"error": {"message": "This model's maximum context length is 8192"}}, "context_length", True),
        (400, {"error": {"code": 400, "type": "exceed_context_size_error"}}, "context_length", True),
        (400, {"error": {"code": "1261", "message": "Prompt 超长"}}, "context_length", True),
        (400, {"error": {"code": "content_filter"}}, "content_filtered", True),
        (400, {"error": {"code": "data_inspection_failed"}}, "content_filtered", True),
        (400, {"error": {"code": "Arrearage"}}, "provider_error", False),
        (400, [{"error": {"message": "API key not valid."}}], "provider_error", False),
        (400, {"error": "bad things"}, "invalid_request", True),
        (401, {"error": {"message": "Who?"}}, "provider_error", False),
        (200, {"error": {"code": 400, "message": "No."}}, "invalid_request", True),
        (504, None, "timeout", False),
    ],
)
def test_errors_are_sorted_by_whose_fault_they_are(status, body, error_type, final):
    error = sort_error(status, body, json.dumps(body).encode())
    assert (error.type, error.final) == (error_type, final)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, 0),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "nan"}, 0),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "1e99"}, 86_400),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(httpx.Headers(headers)) == seconds


def test_retry_after_as_a_date():
    assert 3000 < retry_after(httpx.Headers({"retry-after": formatdate(time.time() + 3600, usegmt=True)})) <= 3600


@pytest.mark.parametrize(
    ("base_url", "field"),
    [("https://api.openai.com/v1", "max_completion_tokens"), ("https://api.deepseek.com/v1/", "max_tokens")],
)
def test_the_token_cap_has_the_name_that_the_provider_heeds(base_url, field):
    provider = OpenAiChat(ModelSettings(base_url=base_url, name="m", max_tokens=9), None)
    assert json.loads(provider.request(b'{"messages": []}')) == {"messages": [], "model": "m", field: 9}
    assert provider.url.path == "/v1/chat/completions"
