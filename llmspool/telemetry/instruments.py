"""Metrics that cost a dictionary look-up to move. prometheus_client takes a lock for each, and only writes them out.

So they may be moved on the event loop alone.
"""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

Labels = tuple[str, ...]
Sample = tuple[str, dict[str, str], float]


class Metric:
    type: ClassVar[str]

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self.name = f"llmspool_{name}"
        self.meaning = meaning
        self.labels = labels

    def _named(self, values: Labels) -> dict[str, str]:
        return dict(zip(self.labels, values, strict=True))


class Gauge(Metric):
    """It holds nothing: its values are read for each scrape."""

    type = "gauge"

    def samples(self, values: Mapping[Labels, float]) -> Iterator[Sample]:
        return ((self.name, self._named(labels), value) for labels, value in values.items())


class Counter(Metric):
    type = "counter"

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        super().__init__(name, meaning, *labels)
        self.values: defaultdict[Labels, float] = defaultdict(float)

    def start_at_zero(self, series: Iterable[Labels]) -> None:
        """Prometheus sees no increase in a series that first appears at 1."""
        for labels in series:
            self.values.setdefault(labels, 0)

    def add(self, amounts: Iterable[tuple[Labels, float]]) -> None:
        for labels, amount in amounts:
            self.values[labels] += amount

    def samples(self) -> Iterator[Sample]:
        return ((f"{self.name}_total", self._named(labels), value) for labels, value in self.values.items())


class Histogram(Metric):
    type = "histogram"

    def __init__(self, name: str, meaning: str, *labels: str, bounds: Sequence[float]) -> None:
        super().__init__(name, meaning, *labels)
        self._bounds = [float(bound) for bound in bounds]
        self._counts: defaultdict[Labels, list[int]] = defaultdict(lambda: [0] * (len(bounds) + 1))
        self._sums: defaultdict[Labels, float] = defaultdict(float)

    def start_at_zero(self, series: Iterable[Labels]) -> None:
        for labels in series:
            self.observe(labels, ())

    def observe(self, labels: Labels, values: Sequence[float]) -> None:
        counts, bounds = self._counts[labels], self._bounds
        for value in values:
            counts[bisect_left(bounds, value)] += 1
        self._sums[labels] += sum(values)

    def samples(self) -> Iterator[Sample]:
        for labels, counts in self._counts.items():
            named = self._named(labels)
            for bound, count in zip([*map(str, self._bounds), "+Inf"], itertools.accumulate(counts), strict=True):
                yield f"{self.name}_bucket", named | {"le": bound}, count
            yield f"{self.name}_count", named, sum(counts)
            yield f"{self.name}_sum", named, self._sums[labels]


Readings = dict[Gauge, dict[Labels, float]]
