"""One model's backlog, and how fast it moves."""

from collections import Counter
from typing import NamedTuple, Self

from llmspool.diagnosis.evidence import Evidence, ModelEvidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules.wording import counted, duration, rate


class Load(NamedTuple):
    evidence: Evidence
    model: ModelEvidence
    due: int
    running: int
    oldest_seconds: float
    reasons: Counter[str]

    @classmethod
    def of(cls, model: ModelEvidence, evidence: Evidence) -> Self:
        queues = [queue for queue in evidence.queues if queue.model == model.name]
        return cls(
            evidence,
            model,
            sum(queue.due for queue in queues) + model.batch_lines,
            sum(queue.running for queue in queues),
            max([model.batch_seconds, *(queue.oldest_due_seconds for queue in queues)]),
            sum((Counter(queue.reasons) + Counter(queue.held) for queue in queues), Counter[str]()),
        )

    @property
    def late(self) -> bool:
        return self.oldest_seconds >= self.evidence.wait_seconds

    def finding(
        self,
        cause: str,
        summary: str,
        facts: list[str],
        next_step: str,
        more_workers: str | None,
        *,
        moving: bool = True,
        subject: str | None = None,
    ) -> Finding:
        """Adds the backlog to the facts and, if it is `moving`, the time that it will take."""
        model, seconds = self.model, None
        if self.due:
            facts = [*facts, f"Waiting: {counted(self.due, 'task')}, the oldest for {duration(self.oldest_seconds)}."]
        if self.due and moving:
            gain = model.answers_per_second - model.arrivals_per_second
            seconds = round(self.due / gain, 1) if gain > 0 else None
            flow = f"Answers come at {rate(model.answers_per_second)} and tasks at {rate(model.arrivals_per_second)}"
            facts.append(f"{flow}{'.' if gain > 0 else ', so the backlog is not shrinking.'}")
        return Finding(
            cause=cause,
            summary=summary,
            evidence=facts,
            next_step=next_step,
            more_workers=more_workers,
            seconds_to_drain=seconds,
            model=model.name,
            subject=subject,
        )
