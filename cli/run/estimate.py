"""What the requests that are due will take."""

from dataclasses import dataclass

from cli.run.journal import Due, Journal
from cli.run.results import usage_of
from cli.run.server import Json

# For answers, until a trial has shown their length.
ASSUMED_TOKENS = 200


@dataclass
class Estimate:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0
    measured: bool = True  # From earlier answers to the same prompt.


def estimate(journal: Journal, models: list[Json]) -> Estimate:
    total = Estimate()
    for due in journal.due():
        model = next(each for each in models if each["id"] == due.model)
        measured = _from_samples(journal, due)
        assumed = ASSUMED_TOKENS * due.requests
        tokens_in, tokens_out = measured or (due.tokens, assumed if due.cap is None else min(assumed, due.cap))
        total.requests += due.requests
        total.input_tokens += tokens_in
        total.output_tokens += tokens_out
        total.measured &= measured is not None
        if total.cost is None or model["input_price"] is None or model["output_price"] is None:
            total.cost = None
        else:
            cost = (tokens_in * model["input_price"] + tokens_out * model["output_price"]) / 1e6
            total.cost = round(total.cost + cost, 9)
    return total


def _from_samples(journal: Journal, due: Due) -> tuple[int, int] | None:
    samples = [(tokens, *usage) for tokens, result in journal.samples(due) if any(usage := usage_of(result))]
    if not samples:
        return None
    estimated, tokens_in, tokens_out = map(sum, zip(*samples, strict=True))
    return round(due.tokens * tokens_in / estimated), round(due.requests * tokens_out / len(samples))
