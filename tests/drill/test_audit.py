"""Each of the audit's counts can be made to rise."""

import json

import pytest

from cli.drill.audit import Evidence, audit
from cli.drill.run import FAULTS, plan

TASK = {"id": "1", "external_id": "k", "finished_at": "now", "error": None, "result": {"text": "Answer 7 to k"}}
CALL = {"serial": 7, "status": 200}
ANSWERED = {"outcome": "succeeded", "possibly_billed": False}
LOST = {"outcome": "lost", "possibly_billed": True}


def hook(task=TASK, event="e1", status=200):
    return {"body": json.dumps({"data": task}), "headers": {"webhook-id": event}, "status": status}


def findings(tasks=(TASK,), calls=(CALL,), hooks=None, attempts=(ANSWERED,), meant_to_fail=()):
    hooks = [hook()] if hooks is None else hooks
    evidence = Evidence({"k": "1"}, tasks, {"k": calls}, {"k": hooks}, lambda _: attempts, set(meant_to_fail))
    return {name for name, keys in vars(audit(evidence)).items() if keys} - {"ended"}


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({}, set()),
        ({"calls": [{"serial": 1, "status": 503}, CALL], "hooks": [hook(status=500), hook(), hook()]}, set()),
        ({"tasks": []}, {"lost"}),
        ({"tasks": [TASK | {"finished_at": None}]}, {"lost"}),
        ({"tasks": [TASK, TASK | {"id": "2"}]}, {"stored_twice"}),
        ({"hooks": [hook(), hook(event="e2")]}, {"stored_twice"}),
        ({"hooks": [hook(TASK | {"result": {"text": "Answer 3 to k"}})]}, {"stored_twice"}),
        ({"calls": [{"serial": 1}, CALL], "attempts": [LOST, ANSWERED]}, {"called_twice"}),
        ({"calls": [{"serial": 1}, CALL]}, {"called_twice", "called_twice_without_a_record"}),
        ({"hooks": [hook(status=500)]}, {"webhooks_missed"}),
        ({"calls": [{"serial": 8}]}, {"wrong_outcome"}),
        ({"meant_to_fail": ["1"]}, {"wrong_outcome"}),
    ],
)
def test_the_audit(evidence, expected):
    assert findings(**evidence) == expected


def test_a_seed_fixes_the_plan_and_a_long_plan_has_every_fault():
    names = list(FAULTS)
    assert plan(1, names, 100) == plan(1, names, 100) != plan(2, names, 100)
    assert {fault.name for fault in plan(1, names, 100)} == set(names)
