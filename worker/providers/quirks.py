"""How providers differ."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import httpx

from llmspool.settings.models import ModelSettings, ProviderName, StructuredOutput
from worker.providers.strict_schemas import ANTHROPIC_SUBSET, OPENAI_SUBSET, Subset

# What counts against tokens a minute, from the input, the part of it read from a cache, the output and the cap.
Meter = Callable[[int, int, int, int | None], int]


def _all_used(prompt: int, cached: int, output: int, cap: int | None) -> int:
    return prompt + output


def _uncached(prompt: int, cached: int, output: int, cap: int | None) -> int:
    return max(prompt - cached, 0) + output


def _prompt_or_cap(prompt: int, cached: int, output: int, cap: int | None) -> int:
    return max(prompt, cap or output)


def _prompt_and_cap(prompt: int, cached: int, output: int, cap: int | None) -> int:
    return prompt + (cap or output)


@dataclass(frozen=True, slots=True)
class Quirks:
    domains: tuple[str, ...] = ()
    cap_field: str = "max_tokens"
    structured_output: StructuredOutput = "json_schema"
    subset: Subset | None = None
    omit_params: tuple[str, ...] = ()
    developer_role: bool = False
    meter: Meter = _all_used


_OPENAI = Quirks(
    ("api.openai.com",), "max_completion_tokens", subset=OPENAI_SUBSET, developer_role=True, meter=_prompt_or_cap
)
QUIRKS: dict[ProviderName, Quirks] = {
    "openai": _OPENAI,
    "azure": replace(
        _OPENAI,
        domains=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "openai.azure.us"),
        meter=_prompt_and_cap,
    ),
    "anthropic": Quirks(("api.anthropic.com",), subset=ANTHROPIC_SUBSET, omit_params=("temperature",), meter=_uncached),
    "anthropic-openai": Quirks(structured_output="prompt", meter=_uncached),
    "deepseek": Quirks(("api.deepseek.com",), structured_output="json_object"),
    # On Qwen, max_tokens leaves thinking uncapped.
    "dashscope": Quirks(("aliyuncs.com",), "max_completion_tokens", "json_object"),
    "zhipu": Quirks(("bigmodel.cn", "api.z.ai"), structured_output="json_object"),
    "moonshot": Quirks(
        ("moonshot.cn", "moonshot.ai"), "max_completion_tokens", omit_params=("temperature",), meter=_prompt_and_cap
    ),
    "gemini": Quirks(("generativelanguage.googleapis.com",)),
    "openrouter": Quirks(("openrouter.ai",)),
    "vllm": Quirks(),
    "ollama": Quirks(),
    "llama.cpp": Quirks(),
    "generic": Quirks(),
}


def provider_of(model: ModelSettings) -> ProviderName:
    if model.provider:
        return model.provider
    host = f".{httpx.URL(model.base_url).host}"
    known = (name for name, quirks in QUIRKS.items() if any(host.endswith(f".{each}") for each in quirks.domains))
    return next(known, "generic")


def quirks_of(model: ModelSettings) -> Quirks:
    """The provider's, under what the model's settings say."""
    usual = QUIRKS[provider_of(model)]
    return replace(
        usual,
        cap_field=model.max_tokens_field or usual.cap_field,
        structured_output=model.structured_output or usual.structured_output,
        omit_params=usual.omit_params if model.omit_params is None else tuple(model.omit_params),
    )
