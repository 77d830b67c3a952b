import contextlib

import pytest

from cli.stack.throwaway import KINDS
from tests.conftest import QUICK
from tests.harness import Deployment, unique

PRICES = {"input_price": 1000, "output_price": 10_000, "max_tokens": 40}
CALL_COST = 16 * 0.001 + 40 * 0.01
# Each test has models of its own, so that they can share the roles.
MODELS = {
    "narrow": {"concurrency": 4},
    "single": {"concurrency": 1},
    "paced": {"requests_per_minute": 600},
    "crawling": {"requests_per_minute": 1},
    "counted": {"tokens_per_minute": 60_000, "max_tokens": 5000},
    "stating": {},
    "cooling": {},
    "failing": {},
    "unlucky": {},
    "tight": {"requests_per_minute": 120},
    "hanging": {},
    "primary": {"fallbacks": ["spare"]},
    "spare": {},
    "plain": {},
    "priced": PRICES,
    "capped": PRICES | {"spending_cap": 5, "spending_period": "day"},
}


@pytest.fixture(scope="package")
def fleet(data_dir, postgres, kafka, scripted):
    """Three workers. Tasks are spread over them all."""
    names = {model: unique(model) for model in MODELS}
    models = {model: {"base_url": scripted.base_url, "name": names[model], **each} for model, each in MODELS.items()}
    settings = QUICK | {
        "models": models,
        "model_base_url": None,
        "default_model": "plain",
        "topic_partitions": 3,
        "lanes": {"once": {"max_attempts": 1}},
    }
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as fleet:
        fleet.migrate()
        fleet.start(*KINDS, "worker", "worker")
        fleet.until_workers_share()
        fleet.calls = lambda model: scripted.calls_to(names[model])
        fleet.rule = lambda model, **rule: scripted.set_rule(names[model], **rule)
        fleet.provider_name = names.get
        yield fleet
