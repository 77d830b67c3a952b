"""Calls a task's model, and turns what happens into an outcome."""

from typing import Any

from pydantic import SecretStr
from pydantic_core import to_json

from llmspool.db.database import storable
from llmspool.jobs.outcomes import Claim, Failure, NotCalled, Outcome, Success
from llmspool.json_input import parse_leniently
from llmspool.refusals import TooLarge
from llmspool.settings import ModelSettings, SettingError, Settings
from llmspool.settings.loading import environment
from llmspool.settings.values import check_header_safe
from llmspool.tasks.kind import TaskDetails
from worker.http import HttpClient, NoReply, Reply, retry_after, trust
from worker.providers.errors import CallError, sort_error
from worker.providers.openai import OpenAiChat
from worker.proxies import Proxies
from worker.retries import model_gaps, next_delay

UNKNOWN_MODEL_WAIT_SECONDS = 10
# A gateway gave up on the model, which may well have gone on.
_GATEWAY_FAILURES = (502, 504, 524)


class ModelCaller:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._providers = {name: OpenAiChat(model, _key_of(name, model)) for name, model in settings.models.items()}
        proxies = Proxies(environment())
        self._proxy_for = {name: proxies.for_url(provider.url) for name, provider in self._providers.items()}
        self._http = HttpClient(trust(settings))

    def model_of(self, claim: Claim) -> str:
        return TaskDetails._make(claim.details).model

    async def call(self, claim: Claim) -> Outcome:
        task = TaskDetails._make(claim.details)
        if (provider := self._providers.get(task.model)) is None:
            return NotCalled(retry_in=UNKNOWN_MODEL_WAIT_SECONDS, waiting_reason="unknown_model")
        if not task.allowed:
            message = f"The tenant may no longer use the model {task.model}. Nothing was sent."
            return Failure(error_type="model_not_allowed", error_message=message, retry_in=None)
        try:
            reply = await self._http.post(
                provider.url,
                provider.headers,
                provider.request(task.body),
                seconds=task.timeout_ms / 1000 if task.timeout_ms else self._settings.timeout_seconds,
                max_bytes=self._settings.max_response_bytes,
                proxy=self._proxy_for[task.model],
            )
        except NoReply as silence:
            error = CallError("timeout" if silence.timed_out else "provider_error", str(silence))
            return self._failure(claim, provider, error, 0, possibly_billed=silence.maybe_sent)

        response = _parsed(reply)
        input_tokens, output_tokens = provider.usage(response)
        facts: dict[str, Any] = {
            "http_status": reply.status,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
        }
        try:
            result = self._result(provider, reply, response)
        except CallError as error:
            in_doubt = input_tokens is None and (reply.status == 200 or reply.status in _GATEWAY_FAILURES)
            return self._failure(claim, provider, error, retry_after(reply.headers), possibly_billed=in_doubt, **facts)
        result["usage"] = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        result["cost"] = None
        return Success(result=to_json(result, inf_nan_mode="null"), response=reply.body, **facts)

    def _result(self, provider: OpenAiChat, reply: Reply, response: Any) -> dict[str, Any]:
        if reply.status != 200 or (isinstance(response, dict) and response.get("error")):
            raise sort_error(reply.status, response, reply.body)
        if not reply.whole:
            limit = self._settings.max_response_bytes
            raise CallError("invalid_output", f"The response is over {limit:,} bytes.", final=True)
        if response is None and reply.headers.get("content-encoding", "identity") != "identity":
            raise CallError("provider_error", "The response is compressed, though it was asked not to be.")
        return provider.result(response)

    def _failure(self, claim: Claim, provider: OpenAiChat, error: CallError, asked: float, **facts: Any) -> Failure:
        max_attempts = TaskDetails._make(claim.details).max_attempts or self._settings.max_attempts
        gaps = [] if error.final else model_gaps(self._settings, max_attempts)
        # Providers quote a key that they reject, and the message is shown to the tenant.
        message = str(error).replace(provider.key, "[key]") if provider.key else str(error)
        return Failure(
            error_type=error.type,
            error_message=storable(message),
            retry_in=next_delay(gaps, claim.failures, asked),
            **facts,
        )

    async def aclose(self) -> None:
        await self._http.aclose()


def _parsed(reply: Reply) -> Any:
    try:
        return parse_leniently(reply.body) if reply.whole else None
    except (ValueError, TooLarge):
        return None


def _key_of(name: str, model: ModelSettings) -> str | None:
    if model.api_key_env is None:
        return model.api_key.get_secret_value() if model.api_key else None
    try:
        return check_header_safe(SecretStr(environment()[model.api_key_env])).get_secret_value()
    except KeyError:
        raise SettingError(f"models.{name}.api_key_env: {model.api_key_env} is not set") from None
    except ValueError as error:
        raise SettingError(f"{model.api_key_env}: {error}") from None
