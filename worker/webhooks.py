"""Delivers webhooks, signed as Standard Webhooks describes."""

import socket
from datetime import UTC, datetime
from typing import Any

import httpx
from standardwebhooks.webhooks import Webhook

from llmspool.deliveries.guard import REFUSAL
from llmspool.deliveries.kind import DeliveryDetails
from llmspool.jobs.outcomes import Claim, Failure, Outcome, Success
from llmspool.spool import Spool
from worker.http import JSON_HEADERS, HttpClient, NoReply, retry_after
from worker.retries import WEBHOOK_GAPS, next_delay

# The answer's body is not used. Reading a short one lets the connection serve again.
MAX_REPLY_BYTES = 16 * 1024


class AddressRefused(OSError):
    pass


class WebhookCaller:
    def __init__(self, spool: Spool) -> None:
        self._settings = spool.settings
        self._guard = spool.guard
        self._guarded = HttpClient(self._guarded_socket)
        self._trusting = HttpClient()

    def model_of(self, claim: Claim) -> None:
        return None

    async def call(self, claim: Claim) -> Outcome:
        delivery = DeliveryDetails._make(claim.details)
        url, now = httpx.URL(delivery.url), datetime.now(UTC)
        headers = JSON_HEADERS | {
            "webhook-id": claim.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                Webhook(secret).sign(claim.id, now, delivery.body) for secret in delivery.secrets
            ),
        }
        client = self._trusting if self._guard.trusts_host(url.raw_host.decode()) else self._guarded
        try:
            reply = await client.post(
                url,
                headers,
                delivery.body,
                seconds=self._settings.webhook_timeout_seconds,
                max_bytes=MAX_REPLY_BYTES,
            )
        except NoReply as error:
            if isinstance(getattr(error.__cause__, "os_error", None), AddressRefused):
                return Failure(error_type="address_refused", error_message=f"The host {REFUSAL}.", retry_in=None)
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

    def _guarded_socket(self, address_info: tuple[Any, ...]) -> socket.socket:
        """Judges the very address about to be connected to, so a name cannot change in between."""
        family, kind, protocol, _, address = address_info
        if not self._guard.permits(address[0]):
            raise AddressRefused(REFUSAL)
        return socket.socket(family, kind, protocol)

    async def aclose(self) -> None:
        await self._guarded.aclose()
        await self._trusting.aclose()
