"""Delivers webhooks, signed as Standard Webhooks describes."""

from datetime import UTC, datetime
from functools import lru_cache

import aiohttp
import httpx
from standardwebhooks.webhooks import Webhook

from llmspool.deliveries.guard import REFUSAL
from llmspool.deliveries.kind import DeliveryDetails
from llmspool.jobs.outcomes import Claim, Failure, Outcome, Success
from llmspool.settings.loading import environment
from llmspool.spool import Spool
from worker.calls import Caller
from worker.http import JSON_HEADERS, NoReply, retry_after
from worker.proxies import Proxies
from worker.receivers import AddressRefused, Receivers
from worker.retries import WEBHOOK_GAPS, next_delay

_parsed, _signer = lru_cache(1000)(httpx.URL), lru_cache(1000)(Webhook)


class WebhookCaller(Caller):
    def __init__(self, spool: Spool) -> None:
        self._receivers = Receivers(spool.settings, spool.guard, Proxies(environment()), aiohttp.DefaultResolver())

    async def call(self, claim: Claim) -> Outcome:
        delivery: DeliveryDetails = claim.details
        url, now = _parsed(delivery.url), datetime.now(UTC)
        headers = JSON_HEADERS | {
            "webhook-id": claim.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                _signer(secret).sign(claim.id, now, delivery.body) for secret in delivery.secrets
            ),
        }
        if claim.traceparent:  # With tracing on, that of this call takes its place.
            headers["traceparent"] = claim.traceparent
        try:
            reply = await self._receivers.post(url, headers, delivery.body)
        except AddressRefused:
            return Failure(error_type="address_refused", error_message=f"The host {REFUSAL}.", retry_in=None)
        except NoReply as error:
            return Failure(
                error_type="timeout" if error.timed_out else "connection_error",
                error_message=str(error),
                retry_in=next_delay(WEBHOOK_GAPS, claim.failures, 0),
            )
        if 200 <= reply.status < 300:
            return Success(http_status=reply.status)
        gone = reply.status == 410
        return Failure(
            http_status=reply.status,
            error_type="receiver_error",
            error_message=f"HTTP {reply.status}{'; redirects are not followed' if reply.status // 100 == 3 else ''}",
            retry_in=None if gone else next_delay(WEBHOOK_GAPS, claim.failures, retry_after(reply.headers)),
        )

    async def aclose(self) -> None:
        await self._receivers.aclose()
