"""Takes jobs back from workers that stopped renewing their leases."""

from time import monotonic

from llmspool.jobs.leases import EXPIRY_BATCH, expire_leases
from llmspool.spool import Spool
from llmspool.telemetry import log


class ExpiredLeases:
    """While the database was away no worker could renew, and every lease ran out.

    So the sweep acts only after a whole lease period in which its own writes never broke off.
    """

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._lease = spool.settings.lease_seconds
        self.interval = self._lease / 15
        self._writing_since = self._wrote_at = float("-inf")

    async def sweep(self) -> float | None:
        try:
            await self._spool.db.prove_writable()
        except Exception:
            self._wrote_at = float("-inf")
            raise
        now = monotonic()
        if now - self._wrote_at > self._lease / 3:
            self._writing_since = now
        self._wrote_at = now
        if now - self._writing_since < self._lease:
            return None
        counts = []
        for kind in self._spool.kinds:
            counts.append(await expire_leases(self._spool.db, kind, self._spool.settings))
            if counts[-1]:
                log.warning("leases expired", kind=kind.noun, count=counts[-1])
        return 0 if EXPIRY_BATCH in counts else None
