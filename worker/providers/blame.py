"""Sorts providers' errors by whose fault they are. The body counts for more than the status."""

import re
from typing import Any

from llmspool.settings.models import ProviderName
from worker.http import retry_after
from worker.http_connection import Reply
from worker.providers.completion import as_object
from worker.providers.rate_headers import hinted_wait
from worker.providers.reading import Blame, CallError

_MAX_EVIDENCE = 8000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# The evidence starts with the error's code, and Zhipu's are numbers.
_QUOTA = _any_of(
    r"insufficient[_ ](balance|credits)|credit[_ ]balance|spend_limit|usage_limit_exceeded|specified API usage limit",
    r"Arrearage|BillOverdue|CommodityNotPurchased|Free allocated quota|FreeTierOnly|free tier .{0,40}exhausted",
    r"exceeded_current_quota_error|billing_(error|hard_limit|not_active)|quotaId\W+\w*PerDay",
    r"^(1113|1304|1308|1309|1310) ",
)
_DASHSCOPE = _any_of(r"aliyun\.com|alibabacloud\.com|Allocated quota exceeded")
_THROTTLE = _any_of(
    r"rate[_ ]limit|slow_down|limit_requests|limit_burst_rate|Throttling|RESOURCE_EXHAUSTED|insufficient_quota",
    r"^(1302|1303|1305|1312) ",
)
_AUTH = _any_of(
    r"(invalid|incorrect|missing|valid)[_ ]?API[_ -]?key|API[_ ]key[_ ](is )?(not valid|invalid|expired|not found)",
    r"authentication_error|location is not supported|organization has been disabled",
)
_NO_SUCH_MODEL = _any_of(r"model_not_found|Model Not Exist|not a valid model|invalid model name|^1211 ")
_CONTEXT_LENGTH = _any_of(
    r"context[_ ](length|window|size)|(prompt|input) is too long|too many tokens|maximum model length",
    r"Range of input length|exceeded model token limit|input token count .{0,20}exceeds|^1261 ",
)
_CONTENT_FILTERED = _any_of(
    r"content_filter|content_policy|ResponsibleAIPolicyViolation|data_?inspection_?failed|moderation",
    r"Content Exists Risk|^1301 ",
)


def sort_error(provider: ProviderName, reply: Reply, document: Any) -> CallError:
    """`document` is the body if that is JSON. The message is as the provider wrote it, not yet safe to store."""
    error = _error_in(document, reply.body)
    message = str(error.get("message") or error.get("detail") or "")[:_MAX_EVIDENCE].strip()
    status, code = reply.status, error.get("code")
    if status == 200 and type(code) is int and 400 <= code < 600:  # OpenRouter's errors after it has begun.
        status = code
    details = (str(error.get(name, ""))[:_MAX_EVIDENCE] for name in ("code", "type", "status", "innererror", "details"))
    evidence = " ".join((*details, message))
    wait = retry_after(reply.headers)
    if blame := _account_blame(provider, status, evidence, wait):
        error_type = "provider_error"
    elif status == 429 and message.startswith("Request too large"):  # It alone exceeds the whole limit.
        blame, error_type = Blame.REQUEST, "invalid_request"
    else:
        blame, error_type = _call_blame(status, evidence)
    if blame is Blame.REQUEST and status != 429 and reply.headers.get(b"x-should-retry") == b"true":
        blame, error_type = Blame.OUTAGE, "provider_error"
    if blame is Blame.THROTTLE:
        wait = wait or hinted_wait(reply.headers, evidence)
    return CallError(blame, error_type, f"HTTP {status}: {message}".removesuffix(": "), wait)


def _error_in(document: Any, body: bytes) -> dict[str, Any]:
    if isinstance(document, list) and document:  # Gemini wraps its error in a list.
        document = document[0]
    error = as_object(document).get("error") or document
    if isinstance(error, dict):
        return error
    return {"message": error if isinstance(error, str) else body[:_MAX_EVIDENCE].decode(errors="replace")}


def _account_blame(provider: ProviderName, status: int, evidence: str, wait: float) -> Blame | None:
    if status == 402:  # With a wait, OpenRouter means that calls in flight have reserved the credit.
        return Blame.THROTTLE if wait else Blame.QUOTA
    if _QUOTA.search(evidence):
        return Blame.QUOTA
    # OpenAI's code for an empty account is DashScope's for too many tokens a minute.
    if "insufficient_quota" in evidence and not (provider == "dashscope" or _DASHSCOPE.search(evidence)):
        return Blame.QUOTA
    return Blame.AUTH if status == 401 or _AUTH.search(evidence) else None


def _call_blame(status: int, evidence: str) -> tuple[Blame, str]:
    if status == 429 or (status == 200 and _THROTTLE.search(evidence)):
        return Blame.THROTTLE, "provider_error"
    if status in (200, 400, 403, 422, 451) and _CONTENT_FILTERED.search(evidence):
        return Blame.REQUEST, "content_filtered"
    if status in (200, 400, 413, 422) and _CONTEXT_LENGTH.search(evidence):
        return Blame.REQUEST, "context_length"
    refused = status in (400, 413, 422) or (status == 200 and "invalid_request" in evidence)
    if refused and not _NO_SUCH_MODEL.search(evidence):
        return Blame.REQUEST, "invalid_request"
    if status == 403:
        return Blame.AUTH, "provider_error"
    return Blame.OUTAGE, "timeout" if status in (408, 504, 524) else "provider_error"
