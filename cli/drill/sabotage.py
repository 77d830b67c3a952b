"""Runs a role with one safeguard taken out, to show that the drill notices. No setting can do this."""

import sys
from typing import Any
from unittest.mock import patch

from llmspool.ordering.turns import lock_turns


async def _nothing(*_arguments: Any) -> int:
    return 0


async def _all_free(tx: Any, keys: Any) -> list[Any]:
    await lock_turns(tx, keys := set(keys))
    return list(keys)


# Each with what stands in for it, and a fault that shows its absence.
SAFEGUARDS: dict[str, tuple[str, Any, str]] = {
    "lease-sweep": ("relay.sweeps.expired_leases.expire_leases", _nothing, "kill-worker"),
    "lost-message-sweep": ("relay.sweeps.lost_messages.redispatch_unclaimed", _nothing, "offsets-to-end"),
    "loss-records": ("llmspool.jobs.leases.close_running_attempts", _nothing, "kill-worker"),
    "idempotency-keys": ("llmspool.tasks.admission.idempotency_of", lambda *_: None, "cut-mid-commit"),
    "turns": ("llmspool.ordering.turns.lock_turns", _all_free, "kill-worker"),
    "result-events": ("llmspool.tasks.kind.result_events", lambda *_: (), "kill-api"),
    "webhook-retries": ("worker.webhooks.WEBHOOK_GAPS", (), "kill-api"),
}

if __name__ == "__main__":
    from cli.main import main

    target, stand_in, _ = SAFEGUARDS[sys.argv.pop(1)]
    with patch(target, stand_in):
        main()
