"""Each of the audit's counts can be made to rise."""

import pytest

from cli.drill.audit import Announcement, Evidence, audit
from cli.drill.run import FAULTS, plan

TASK = {"id": "1", "external_id": "k", "finished_at": "now", "error": None, "result": {"text": "Answer 7 to k"}}
CALL = {"serial": 7, "status": 200}
ANSWERED = {"outcome": "succeeded", "possibly_billed": False}
LOST = {"outcome": "lost", "possibly_billed": True}


def hook(task=TASK, event="e1", status=200):
    return Announcement(event, task, status == 200)


def findings(tasks=(TASK,), calls=(CALL,), hooks=None, attempts=(ANSWERED,), meant_to_fail=(), told="1"):
    hooks = [hook()] if hooks is None else hooks
    evidence = Evidence({"k": told}, tasks, {"k": calls}, {"k": hooks}, lambda _: attempts, set(meant_to_fail))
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
        ({"told": None, "hooks": [hook({"id": "1", "text": "Answer 7 to k"})]}, set()),
        ({"told": None, "hooks": [hook({"id": "1", "text": "Answer 3 to k"})]}, {"stored_twice"}),
        ({"told": None, "hooks": []}, {"results_missed"}),
        ({"told": None, "tasks": []}, {"lost"}),
        ({"calls": [{"serial": 8}]}, {"wrong_outcome"}),
        ({"meant_to_fail": ["1"]}, {"wrong_outcome"}),
    ],
)
def test_the_audit(evidence, expected):
    assert findings(**evidence) == expected


@pytest.mark.parametrize(
    ("first", "lost", "expected"),
    [
        ([(1, 2)], [], []),
        ([(1, 6)], [], ["b"]),
        ([(1, 2), (7, 8)], [], ["b"]),
        ([(1, 2), (7, 8)], ["a"], []),
        ([(6, 7), (8, 9)], ["a"], ["b"]),
    ],
)
def test_a_call_may_overlap_or_precede_an_earlier_tasks_only_if_that_was_lost(first, lost, expected):
    times = {"a": first, "b": [(5, 6)]}
    calls = {key: [{"at": at, "answered_at": end, "status": 200} for at, end in each] for key, each in times.items()}
    assert audit(Evidence({}, [], calls, {}, list, set(), [["a", "b"]], lost)).out_of_order == expected


def test_a_seed_fixes_the_plan_and_a_long_plan_has_every_fault():
    names = list(FAULTS)
    assert plan(1, names, 100) == plan(1, names, 100) != plan(2, names, 100)
    assert {fault.name for fault in plan(1, names, 100)} == set(names)
