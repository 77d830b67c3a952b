import tomllib
from pathlib import Path

import yaml

from llmspool.settings import Settings
from llmspool.telemetry.spans import FLUSH_SECONDS
from worker.main import LEAVE_GROUP_SECONDS

KUBERNETES = Path(__file__).parents[2] / "deploy" / "kubernetes"


def test_the_manifests_settings_are_valid_and_the_grace_period_fits_their_drain():
    given = tomllib.loads((KUBERNETES / "llmspool.toml").read_text())
    assert given.keys() <= Settings.model_fields.keys()
    settings = Settings(**given)
    pod = yaml.safe_load((KUBERNETES / "worker.yaml").read_text())["spec"]["template"]["spec"]
    longest_stop = settings.drain_seconds + settings.database_timeout_seconds + LEAVE_GROUP_SECONDS + FLUSH_SECONDS
    assert pod["terminationGracePeriodSeconds"] > longest_stop


def test_each_role_is_annotated_to_be_scraped_on_its_port():
    for role in ("api", "relay", "worker"):
        pod = next(yaml.safe_load_all((KUBERNETES / f"{role}.yaml").read_text()))["spec"]["template"]
        [port] = pod["spec"]["containers"][0]["ports"]
        assert pod["metadata"]["annotations"] == {
            "prometheus.io/scrape": "true",
            "prometheus.io/port": str(port["containerPort"]),
            "prometheus.io/path": "/metrics",
        }
