"""Answers /metrics, in a bounded time, whatever is away."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from llmspool.telemetry import log
from llmspool.telemetry.instruments import Gauge, Labels, Metric, Readings, Sample
from llmspool.telemetry.metrics import KEPT

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Well inside the 10 s that Prometheus allows a scrape.
PATIENCE_SECONDS = 2
# A slow reading is of use to the next scrape, unless that comes much later.
OLDEST_SECONDS = 90

Reader = Callable[[], Awaitable[Readings]]

READING_OK = Gauge("reading_ok", "Whether this process could take the reading. If not, its gauges are absent.", "of")


class Source:
    """Gauges that have to be asked for. They are read only for a scrape, and once for all that come together."""

    def __init__(self, name: str, read: Reader, keep_seconds: float) -> None:
        self._name = name
        self._read = read
        self._keep_seconds = keep_seconds
        self._reading: asyncio.Task[None] | None = None
        self._latest: Readings | None = None
        self._read_at = -math.inf

    async def readings(self) -> Readings:
        if self._reading is None and time.monotonic() - self._read_at >= self._keep_seconds:
            self._reading = asyncio.create_task(self._refresh())
        if self._reading:
            await asyncio.wait([self._reading], timeout=PATIENCE_SECONDS)
        if self._latest is None or time.monotonic() - self._read_at > self._keep_seconds + OLDEST_SECONDS:
            return {READING_OK: {(self._name,): 0}}
        return self._latest | {READING_OK: {(self._name,): 1}}

    async def _refresh(self) -> None:
        try:
            self._latest = await self._read()
        except Exception as error:
            self._latest = None
            log.now_and_then("metrics could not be read", reading=self._name, **log.describe(error))
        self._read_at, self._reading = time.monotonic(), None


# What this process has to show. Its parts add to these as they start.
sources: list[Source] = []
meters: dict[tuple[Gauge, Labels], Callable[[], float]] = {}


async def scrape(further: Sequence[Source] = ()) -> bytes:
    gauges: Readings = {}
    for readings in await asyncio.gather(*(source.readings() for source in (*sources, *further))):
        for gauge, values in readings.items():
            gauges.setdefault(gauge, {}).update(values)
    for (gauge, labels), meter in meters.items():
        gauges.setdefault(gauge, {})[labels] = meter()
    return _written(
        [*((each, each.samples()) for each in KEPT), *((each, each.samples(values)) for each, values in gauges.items())]
    )


def _written(metrics: Iterable[tuple[Metric, Iterable[Sample]]]) -> bytes:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest
    from prometheus_client import Metric as Family
    from prometheus_client.registry import Collector

    class Everything(Collector):
        def collect(self) -> Iterable[Family]:
            yield from PROCESS_COLLECTOR.collect()
            for metric, samples in metrics:
                family = Family(metric.name, metric.meaning, metric.type)
                for sample in samples:
                    family.add_sample(*sample)
                if family.samples:
                    yield family

    return generate_latest(Everything())
