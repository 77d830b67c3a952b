import contextlib
import json
import tomllib
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.conftest import QUICK
from tests.harness import Deployment, eventually

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(*steps):
    return {"params": {"script": list(steps)}}


def answering(value):
    return script({"content": json.dumps(value)})


def example_pipelines(name, **answers):
    """As shipped, but for what the scripted model is to answer."""
    pipelines = tomllib.loads((EXAMPLES / name / "llmspool.toml").read_text())["pipelines"]
    for title, each in pipelines.items():
        if isinstance(each.get("response_schema"), str):
            each["response_schema"] = str(EXAMPLES / name / each["response_schema"])
        each |= answering(answers[title]) if title in answers else {}
    return pipelines


class Piped(Deployment):
    def __init__(self, *parts, **settings):
        super().__init__(*parts, **settings)
        self.producer = Producer({"bootstrap.servers": self.settings.kafka_bootstrap_servers, "linger.ms": 0})

    def close(self):
        super().close()
        self.producer.close()

    def send(self, topic, *values, **options):
        for value in values:
            self.producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, **options)
        assert self.producer.flush(30) == 0

    def events(self, topic, count, **data):
        """Waits for exactly so many whose task has these values."""

        def matching():
            events = [json.loads(each.value()) | {"message": each} for each in self.messages(topic)]
            found = [each for each in events if all(each["data"][name] == value for name, value in data.items())]
            return len(found) >= count and found

        found = eventually(matching)
        assert len(found) == count
        return found

    def pipeline(self, name):
        return self.admin.expect(200, "GET", f"/admin/pipelines/{name}")

    def until_pipeline(self, name, **expected):
        """`reason` is that of its waiting."""

        def reached():
            now = self.pipeline(name)
            now["reason"] = now["waiting"] and now["waiting"]["reason"]
            return all(now[field] == value for field, value in expected.items())

        eventually(reached)

    def everything_kept(self):
        """All that the tables and the logs hold, as text."""
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'llmspool'")
        rows = [row for (table,) in tables for row in self.sql(f"SELECT * FROM {table}")]
        return repr(rows) + "".join(role.log_path.read_text() for role in self.roles)


@pytest.fixture(scope="module")
def make_piped(data_dir, postgres, kafka, scripted):
    with contextlib.ExitStack() as deployments:

        def make(*kinds, **settings):
            deployment = Piped(data_dir, postgres, kafka, scripted, **QUICK | settings)
            deployments.callback(deployment.close)
            deployment.migrate()
            deployment.start(*kinds)
            return deployment

        yield make
