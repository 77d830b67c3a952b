import re

import yaml

from llmspool.telemetry import shared_gauges
from llmspool.telemetry.instruments import Gauge
from tests.monitoring.promtool import MONITORING, promtool
from tests.monitoring.shipped import ALERTS, DOCS, QUERIES, TARGETS

NAMES = [alert["alert"] for alert in ALERTS]


def test_each_alert_stays_quiet_and_then_fires():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    cases = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    checked = {(each["alertname"], "exp_alerts" in each) for case in cases for each in case["alert_rule_test"]}
    assert checked == {(name, fires) for name in NAMES for fires in (False, True)}


def test_each_alert_has_its_entry_in_the_runbook():
    assert re.findall(r"^## (\w+)", (DOCS / "runbook.md").read_text(), re.MULTILINE) == NAMES
    assert [each["annotations"]["runbook"] for each in ALERTS] == [f"docs/runbook.md#{name.lower()}" for name in NAMES]


def test_the_dashboards_queries_parse(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": re.sub(r"\$__(rate_interval|range)\b", "5m", target["expr"])}
        for number, target in enumerate(TARGETS)
    ]
    assert len(rules) > 30
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_no_query_adds_up_the_replicas_of_a_shared_gauge():
    shared = "|".join(each.name for each in vars(shared_gauges).values() if isinstance(each, Gauge))
    for query, _ in QUERIES:
        without_the_safe = re.sub(rf"max( by \((?![^)]*instance)[^)]*\) )?\(({shared})\b", "", query)
        assert not re.search(rf"\b({shared})\b", without_the_safe), query
