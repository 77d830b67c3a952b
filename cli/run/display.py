"""What the person sees, all on standard error. With no terminal, progress is a line now and then."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn
from rich.text import Text

from cli.output import harmless

SECONDS_BETWEEN_LINES = 30


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _Bar(Progress):
    def get_renderables(self) -> Iterator[RenderableType]:
        """The figures get a line of their own, or they would squeeze the bar out of 80 columns."""
        yield from super().get_renderables()
        yield from (Text(task.description) for task in self.tasks)


class Display:
    def __init__(self) -> None:
        self.currency = ""
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._bar = _Bar(
            BarColumn(bar_width=None),
            TaskProgressColumn(),
            console=self._console,
            speed_estimate_period=120,
            disable=not self._console.is_interactive,
        )
        self._printed: tuple[float, str | None] = time.monotonic(), None

    def say(self, text: str) -> None:
        self._console.print(harmless(text), soft_wrap=True)

    def money(self, amount: float) -> str:
        if 0 < amount < 0.0001:
            return f"under 0.0001 {self.currency}"
        return f"{amount:,.{4 if 0 < amount < 1 else 2}f} {self.currency}"

    @contextmanager
    def progress(self) -> Iterator[None]:
        if self._bar.disable:
            yield
        else:
            with self._bar:
                yield

    def update(self, rows: Counter[str], cost: float | None, waiting: str | None) -> None:
        total, left = rows.total(), rows["due"] + rows["sent"]
        if not self._bar.tasks:
            self._bar.add_task("", total=total, completed=total - left)
        task = self._bar.tasks[0]
        self._bar.advance(task.id, total - left - task.completed)
        facts = [f"{total - left:,}/{total:,} rows"]
        if speed := task.speed:
            facts.append(f"{speed:,.1f}/s" if speed >= 1 else f"{speed * 60:.1f}/min")
            facts.append(f"{timedelta(seconds=round(left / speed))} left")
        if cost is not None:
            facts.append(self.money(cost))
        facts.append(f"{total - left - rows['answered']:,} failed")
        if waiting:
            facts.append(f"waiting: {harmless(waiting)}")
        self._bar.update(task.id, description=", ".join(facts))
        printed_at, printed_reason = self._printed
        news = waiting and waiting != printed_reason
        if self._bar.disable and (news or time.monotonic() > printed_at + SECONDS_BETWEEN_LINES):
            self.say(task.description)
            self._printed = time.monotonic(), waiting or printed_reason
