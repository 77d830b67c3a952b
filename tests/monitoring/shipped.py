"""The alerts and the dashboard, as users get them."""

import json

import yaml

from tests.monitoring.promtool import MONITORING

ALERTS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel.get("targets", ())]
# Each with the text that uses its labels.
QUERIES = [(each["expr"], each["annotations"]["summary"]) for each in ALERTS] + [
    (each["expr"], each["legendFormat"]) for each in TARGETS
]
DOCS = MONITORING.parents[1] / "docs"
