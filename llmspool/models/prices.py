"""What a call can be expected to cost, before it is made."""

from llmspool.settings import ModelSettings

# Taken for the answer's length where neither task nor model caps it. Under a spending cap, it is sent.
ASSUMED_CAP = 4096
BYTES_PER_TOKEN = 4

# SQL over a task called `job`, with `price_parameters`.
OUTPUT_CAP = "coalesce(job.max_tokens, %(model_cap)s)"
LIKELY_COST = f"job.input_estimate * %(input_price)s::float8 + {OUTPUT_CAP} * %(output_price)s::float8"
# No tokenizer makes more than one token of a byte.
WORST_COST = (
    f"job.input_estimate * {BYTES_PER_TOKEN} * %(input_price)s::float8 + {OUTPUT_CAP} * %(output_price)s::float8"
)


def price_parameters(model: ModelSettings | None) -> dict[str, float | None]:
    """With no prices, the costs come out null."""
    if model is None or model.input_price is None or model.output_price is None:
        return {"model_cap": (model and model.max_tokens) or ASSUMED_CAP, "input_price": None, "output_price": None}
    return {
        "model_cap": model.max_tokens or ASSUMED_CAP,
        "input_price": model.input_price / 1e6,
        "output_price": model.output_price / 1e6,
    }
