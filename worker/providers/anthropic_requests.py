"""Turns a request in OpenAI's terms into one for Anthropic's Messages API."""

import re
from typing import Any

from pydantic_core import from_json

from worker.providers.completion import as_object

# Hints that Anthropic has no word for, and would refuse.
_DROPPED = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "reasoning_effort", "store")
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_NOT_IN_IDS = re.compile(r"[^A-Za-z0-9_-]")


def translate(request: dict[str, Any]) -> dict[str, Any]:
    """What is already in Anthropic's terms passes through."""
    system, request["messages"] = _turns(request["messages"])
    wanted = as_object(request.pop("response_format", None))
    if wanted.get("type") == "json_schema":
        output = {"type": "json_schema", "schema": wanted["json_schema"]["schema"]}
        request["output_config"] = request.get("output_config", {}) | {"format": output}
    elif wanted.get("type") == "json_object":
        system += _blocks("Answer with one JSON object and nothing else.")
    if system:
        request["system"] = _blocks(request.get("system")) + system
    if stop := request.pop("stop", None):
        request["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if user := request.pop("user", None):
        request["metadata"] = {"user_id": user}
    choice = _tool_choice(request.pop("tool_choice", None), request.pop("parallel_tool_calls", None))
    if tools := request.pop("tools", None):
        request |= {"tools": [_tool(each) for each in tools], "tool_choice": choice}
    return {name: value for name, value in request.items() if name not in _DROPPED}


def _turns(messages: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    system: list[dict[str, Any]] = []
    turns: list[dict[str, Any]] = []
    for message in messages:
        role, blocks = message["role"], _blocks(message.get("content"))
        if role in ("system", "developer"):
            system += blocks
            continue
        if role == "tool":
            result = {"type": "tool_result", "tool_use_id": _call_id(message["tool_call_id"]), "content": blocks}
            role, blocks = "user", [result]
        blocks += map(_tool_use, message.get("tool_calls") or ())
        if turns and turns[-1]["role"] == role:  # The results of parallel calls must share a turn.
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    if not turns:
        raise ValueError("it needs a message besides the system's")
    return system, turns


def _blocks(content: Any) -> list[dict[str, Any]]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [_block(part) for part in parts if part["type"] != "text" or part["text"].strip()]


def _block(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
        case {"type": "refusal", "refusal": text}:
            return {"type": "text", "text": text}
        case {"type": "image_url" | "file" | "input_audio" | "video_url" as kind}:
            raise ValueError(f"it takes no such {kind} part")
    return part


def _source(url: str) -> dict[str, str]:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    if not head.endswith(";base64"):
        raise ValueError("a data URL must be in base64")
    return {"type": "base64", "media_type": head.removeprefix("data:").partition(";")[0], "data": data}


def _call_id(given: str) -> str:
    """Another provider may have made it."""
    return _NOT_IN_IDS.sub("_", given)


def _tool_use(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    try:
        arguments = from_json(function.get("arguments") or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ValueError("a tool call's arguments must be a JSON object")
    return {"type": "tool_use", "id": _call_id(call["id"]), "name": function["name"], "input": arguments}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if tool.get("type") != "function":
        return tool
    function = dict(tool["function"])
    schema = function.pop("parameters", None) or {"type": "object", "properties": {}}
    return {name: value for name, value in function.items() if value is not None} | {"input_schema": schema}


def _tool_choice(choice: Any, parallel: Any) -> dict[str, Any]:
    translated: dict[str, Any]
    if not isinstance(choice, dict):
        translated = {"type": _TOOL_CHOICES[choice or "auto"]}
    elif "function" in choice:
        translated = {"type": "tool", "name": choice["function"]["name"]}
    else:
        translated = choice
    if parallel is False and translated["type"] != "none":
        return translated | {"disable_parallel_tool_use": True}
    return translated
