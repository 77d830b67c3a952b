import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import pytest

from tests.providers.exchange import KEY, chat, error, provider, read
from worker.providers.reading import Blame

THROTTLE, QUOTA, AUTH, OUTAGE = (
    (blame, "provider_error") for blame in (Blame.THROTTLE, Blame.QUOTA, Blame.AUTH, Blame.OUTAGE)
)
TIMEOUT = (Blame.OUTAGE, "timeout")
INVALID, TOO_LONG, FILTERED = (
    (Blame.REQUEST, each) for each in ("invalid_request", "context_length", "content_filtered")
)
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini(*details):
    return [error(429, OVER_QUOTA, status="RESOURCE_EXHAUSTED", details=details)]


def rows(kind, status, expected, codes):
    return [(kind, status, error(code), expected) for code in codes.split()]


ERRORS = [
    *rows("openai", 429, THROTTLE, "rate_limit_exceeded slow_down"),
    *rows("openai", 429, QUOTA, "insufficient_quota credit_balance_exhausted project_spend_limit_exceeded"),
    *rows("openai", 429, QUOTA, "organization_usage_limit_exceeded"),
    ("openai", 429, error(None, OVER_QUOTA, type="insufficient_quota"), QUOTA),
    ("openai", 500, error(), OUTAGE),
    ("openai", 503, error("server_is_overloaded"), OUTAGE),
    ("openai", 400, error("context_length_exceeded"), TOO_LONG),
    ("openai", 429, error("rate_limit_exceeded", "Request too large for m"), INVALID),
    ("openai", 401, error("invalid_api_key"), AUTH),
    ("openai", 404, error("model_not_found"), OUTAGE),
    ("openai", 409, error(), OUTAGE),
    ("azure", 429, error("429"), THROTTLE),
    ("azure", 502, error(), OUTAGE),
    ("azure", 401, error("401"), AUTH),
    ("azure", 403, error("403"), AUTH),
    ("azure", 400, error("content_filter"), FILTERED),
    ("azure", 400, error(innererror={"code": "ResponsibleAIPolicyViolation"}), FILTERED),
    ("anthropic", 429, error(type="rate_limit_error"), THROTTLE),
    ("anthropic", 500, error(type="api_error"), OUTAGE),
    ("anthropic", 504, error(type="timeout_error"), TIMEOUT),
    ("anthropic", 529, error(type="overloaded_error"), OUTAGE),
    ("anthropic", 402, error(type="billing_error"), QUOTA),
    ("anthropic", 429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), QUOTA),
    ("anthropic", 400, error(None, "Your credit balance is too low", type="invalid_request_error"), QUOTA),
    ("anthropic", 400, error(type="invalid_request_error"), INVALID),
    ("anthropic", 400, error(None, "prompt is too long: 9 tokens > 8 maximum"), TOO_LONG),
    ("anthropic", 413, error(type="request_too_large"), INVALID),
    ("deepseek", 429, error(), THROTTLE),
    ("deepseek", 503, error(), OUTAGE),
    ("deepseek", 402, error("invalid_request_error", "Insufficient Balance"), QUOTA),
    ("deepseek", 422, error(), INVALID),
    ("deepseek", 400, error("invalid_request_error", "This model's maximum context length is 8192"), TOO_LONG),
    ("deepseek", 400, error("invalid_request_error", "Model Not Exist"), OUTAGE),
    *rows("dashscope", 429, THROTTLE, "limit_requests limit_burst_rate Throttling.AllocationQuota"),
    *rows("dashscope", 429, QUOTA, "PrepaidBillOverdue PostpaidBillOverdue CommodityNotPurchased"),
    *rows("dashscope", 400, FILTERED, "data_inspection_failed DataInspectionFailed"),
    ("dashscope", 429, error("insufficient_quota", "Allocated quota exceeded, please increase it."), THROTTLE),
    ("dashscope", 429, error("insufficient_quota", "Free allocated quota exceeded."), QUOTA),
    ("dashscope", 400, error("Arrearage"), QUOTA),
    ("dashscope", 400, error("invalid_parameter_error", "This model only support stream mode"), INVALID),
    ("dashscope", 400, error(None, "enable_thinking must be set to false for non-streaming calls"), INVALID),
    *rows("zhipu", 429, THROTTLE, "1302 1303 1305 1312"),
    *rows("zhipu", 429, QUOTA, "1113 1304 1308 1310"),
    ("zhipu", 400, error("1301"), FILTERED),
    ("zhipu", 400, error("1261", "Prompt 超长"), TOO_LONG),
    ("moonshot", 429, error(type="rate_limit_reached_error"), THROTTLE),
    ("moonshot", 429, error(type="engine_overloaded_error"), THROTTLE),
    ("moonshot", 504, b"<html>Gateway Time-out</html>", TIMEOUT),
    ("moonshot", 429, error(type="exceeded_current_quota_error"), QUOTA),
    ("moonshot", 400, error(type="content_filter"), FILTERED),
    ("moonshot", 400, error(type="invalid_request_error"), INVALID),
    ("gemini", 429, gemini({"violations": [{"quotaId": "GenerateRequestsPerMinutePerProject"}]}), THROTTLE),
    ("gemini", 429, gemini({"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}), QUOTA),
    ("gemini", 503, [error(503)], OUTAGE),
    ("gemini", 400, [error(400, "API key not valid.")], AUTH),
    ("gemini", 400, [error(400)], INVALID),
    ("openrouter", 408, error(408), TIMEOUT),
    ("openrouter", 402, error(402), QUOTA),
    ("openrouter", 403, error(403, "This model requires moderation, and your input was flagged"), FILTERED),
    ("openrouter", 200, error(502), OUTAGE),
    ("openrouter", 200, error(429), THROTTLE),
    ("openrouter", 200, error(400), INVALID),
    ("llama.cpp", 503, error(503, "Loading model", type="unavailable_error"), OUTAGE),
    ("llama.cpp", 400, error(400, type="exceed_context_size_error"), TOO_LONG),
    ("ollama", 503, {"error": "server busy"}, OUTAGE),
    ("ollama", 400, {"error": "bad things"}, INVALID),
    ("vllm", 400, {"object": "error", "message": "longer than the maximum model length", "code": 400}, TOO_LONG),
    ("generic", 200, error("rate_limit_exceeded"), THROTTLE),
    ("generic", 200, {"error": "It broke"}, OUTAGE),
    ("generic", 200, b"<html>", OUTAGE),
    ("generic", 301, b"", OUTAGE),
]


@pytest.mark.parametrize(("kind", "status", "body", "expected"), ERRORS)
def test_errors_are_sorted_even_when_the_provider_is_not_known(kind, status, body, expected):
    for each in kind, "generic":
        failure = read(provider(each), body, status).answer
        assert (failure.blame, failure.type) == expected


@pytest.mark.parametrize(("kind", "blame"), [("dashscope", Blame.THROTTLE), ("openai", Blame.QUOTA)])
def test_the_same_words_mean_throttling_or_an_empty_account(kind, blame):
    assert read(provider(kind), error("insufficient_quota", OVER_QUOTA), 429).answer.blame is blame


def test_a_402_with_a_wait_passes():
    failure = read(provider("openrouter"), error(402), 402, {"retry-after": "5"}).answer
    assert (failure.blame, failure.retry_after) == (Blame.THROTTLE, 5)


@pytest.mark.parametrize(("status", "should_retry"), [(400, "true"), (500, "false")])
def test_x_should_retry_can_save_a_task_but_not_end_one(status, should_retry):
    assert read(provider(), error(), status, {"x-should-retry": should_retry}).answer.blame is Blame.OUTAGE


def spent(reset):
    others = {"x-ratelimit-remaining-requests": "5", "x-ratelimit-reset-requests": "9h"}
    return others | {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": reset}


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({}, error(), 0),
        ({"retry-after": "1.5"} | spent("1m"), error(), 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, error(), 0.25),
        *(({"retry-after": each}, error(), 0) for each in ("soon", "nan", "-3")),
        ({"retry-after": "1e99"}, error(), 86_400),
        (spent("6m0s"), error(), 360),
        (spent("20ms"), error(), 0.02),
        (spent("7"), error(), 7),
        (spent("1m"), error(message="Please try again in 1.25s."), 1.25),
        ({}, error(message="Please retry after 37 seconds."), 37),
        ({}, gemini({"retryDelay": "3s"}), 3),
    ],
)
def test_how_long_to_wait(headers, body, seconds):
    assert read(provider(), body, 429, headers).answer.retry_after == pytest.approx(seconds)


def test_waits_given_as_instants():
    instant = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    for headers in (
        {"retry-after": formatdate(time.time() + 3600, usegmt=True)},
        {"anthropic-ratelimit-input-tokens-remaining": "0", "anthropic-ratelimit-input-tokens-reset": instant},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time() + 3600) * 1000)},
    ):
        assert 3500 < read(provider(), error(), 429, headers).answer.retry_after <= 3600


@pytest.mark.parametrize(
    ("headers", "limits"),
    [
        ({"X-RateLimit-Limit-Requests": "500", "x-ratelimit-limit-tokens": "30000"}, (500, 30_000)),
        ({"anthropic-ratelimit-requests-limit": "50", "anthropic-ratelimit-tokens-limit": "8000"}, (50, 8000)),
        ({"x-ratelimit-limit-requests": "0", "x-ratelimit-limit-tokens": "-1"}, (None, None)),
    ],
)
def test_stated_limits(headers, limits):
    for reading in read(provider(), chat(), 200, headers), read(provider(), error(), 429, headers):
        assert (reading.requests_per_minute, reading.tokens_per_minute) == limits


@pytest.mark.parametrize(
    ("status", "body", "in_doubt"),
    [(504, b"", True), (200, b"<html>", True), (503, b"", False), (200, chat(""), False)],
)
def test_what_may_have_been_billed_unseen(status, body, in_doubt):
    assert read(provider(), body, status).answer.possibly_billed is in_doubt


def test_messages_are_safe_to_store_and_show():
    assert (
        read(provider(), error(message=f"a\0b \ud83d {KEY}"), 401).answer.message == "HTTP 401: a\ufffdb \ufffd [key]"
    )
    at_the_cut = read(provider(), error(message="." * 980 + KEY + "." * 5000), 401).answer.message
    assert len(at_the_cut) == 1000
    assert "sk-" not in at_the_cut
