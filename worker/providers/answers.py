"""Decides whether a completion is a usable answer."""

from typing import Any

from msgspec.structs import astuple

from llmspool.tasks.response_schema import ResponseSchema
from worker.providers.completion import Completion, without_thinking
from worker.providers.reading import Blame, CallError
from worker.providers.structured import Repair, parse_answer

_FAILED_FINISHES = {
    **dict.fromkeys(["content_filter", "sensitive"], (Blame.REQUEST, "content_filtered")),
    "model_context_window_exceeded": (Blame.REQUEST, "context_length"),
    **dict.fromkeys(["repetition", "schema_enforcement_failed"], (Blame.ANSWER, "invalid_output")),
    **dict.fromkeys(
        ["error", "abort", "aborted", "network_error", "insufficient_system_resource"], (Blame.OUTAGE, "provider_error")
    ),
}


def plain_result(completion: Completion, *, partial: bool) -> dict[str, Any] | CallError:
    text, finish, refusal, tool_calls = astuple(completion)
    # Gemini adds a cause, as in "content_filter: PROHIBITED_CONTENT".
    if finish and (failure := _FAILED_FINISHES.get(finish.partition(":")[0])):
        return CallError(*failure, f"The model stopped with finish reason {finish}.")
    if not (refusal or tool_calls or (text and without_thinking(text))):
        if finish == "length":
            return CallError(Blame.REQUEST, "invalid_output", "The token cap was used up before any answer.")
        return CallError(Blame.ANSWER, "invalid_output", "The answer is empty.")
    result: dict[str, Any] = {"text": text, "json": None, "finish_reason": finish}
    if refusal:
        result["refusal"] = refusal
    if tool_calls:
        result["tool_calls"] = tool_calls
    if partial or finish in ("length", "pause_turn"):
        result["truncated"] = True
    return result


def structured_result(
    result: dict[str, Any], schema: ResponseSchema, repair: Repair, max_repairs: int
) -> dict[str, Any] | CallError:
    if "refusal" in result or "tool_calls" in result:  # Neither is meant to fit the schema.
        return result
    try:
        return result | {"json": parse_answer(result["text"], schema)}
    except ValueError as error:
        problem = str(error)
    if result["finish_reason"] == "length":  # A repair would meet the same cap.
        return CallError(Blame.REQUEST, "invalid_output", "The token cap was used up before the JSON was whole.")
    message = f"The answer does not fit response_schema: {problem}"
    if repair.count >= max_repairs:
        return CallError(Blame.REQUEST, "invalid_output", message)
    return CallError(Blame.ANSWER, "invalid_output", message, repair=repair.after(result["text"], problem).dump())
