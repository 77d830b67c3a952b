"""A few causes on a real stack. `llmspool drill --causes` stages the slow ones."""

import asyncio
import contextlib
import json
from pathlib import Path

import jsonschema_rs
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewTopic
from standardwebhooks.webhooks import Webhook
from typer.testing import CliRunner

from cli.main import app
from cli.stack.ports import HOST, free_port
from cli.stack.throwaway import KINDS
from llmspool.diagnosis.schedule import FindingsEvent, Schedule
from tests.conftest import QUICK
from tests.harness import Deployment, eventually, unique

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schemas/findings.json").read_text())
LOGS, FINDINGS, GROUP, HOOK = unique("logs"), unique("findings"), unique("group"), unique("hook")


@pytest.fixture(scope="module")
def stack(data_dir, postgres, kafka, scripted):
    settings = QUICK | {
        "model_name": unique("model"),
        "diagnosis_log_topic": LOGS,
        "diagnosis_groups": GROUP,
        "diagnosis_topic": FINDINGS,
        "diagnosis_webhook_url": scripted.webhook_url(HOOK),
        "diagnosis_interval_seconds": 1,
    }
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as stack:
        stack.migrate()
        for made in stack.kafka_admin.create_topics([NewTopic(LOGS, 1, 1)]).values():
            made.result()
        stack.start(*KINDS)
        yield stack


def diagnosis(stack, **query):
    return stack.admin.expect(200, "GET", "/admin/diagnosis", params=query)


def until_found(stack, cause):
    return eventually(lambda: next((each for each in diagnosis(stack)["findings"] if each["cause"] == cause), None))


def command(stack, *arguments, **settings):
    environment = stack.environment(**{"url": stack.running("api")[0].url} | settings)
    with contextlib.chdir(stack.data_dir):
        return CliRunner().invoke(app, ["diagnose", *arguments], env=environment | {"COLUMNS": "200"})


def test_a_pause_is_found_printed_and_announced(stack, scripted):
    eventually(lambda: diagnosis(stack)["findings"] == [])
    assert "Nothing is wrong" in command(stack, "--check").stdout
    stack.api.expect(403, "GET", "/admin/diagnosis")

    stack.admin.expect(200, "POST", "/admin/models/default/pause")
    printed = command(stack, "--check", "--reading")
    assert printed.exit_code == 1 and printed.stdout.startswith("1. Model default is paused.")
    assert "`llmspool models resume default`" in printed.stdout and "cannot be asked now: paused" in printed.stdout
    [call] = eventually(lambda: [each for each in scripted.webhooks(HOOK) if '"new":["paused' in each["body"]])
    stack.admin.expect(200, "POST", "/admin/models/default/resume")

    event = Webhook(stack.webhook_secret).verify(call["body"], call["headers"])
    jsonschema_rs.validate(SCHEMA, event)
    assert eventually(lambda: event in [json.loads(each.value()) for each in stack.messages(FINDINGS)])


def test_the_reading_is_paid_for_on_record_and_sees_no_content(stack, scripted):
    quoted = {"status": 400, "json": {"error": {"message": "bad: CANARY"}}}
    url = scripted.webhook_url("CANARY", {"status": 500}, receiver=1).replace("//", "//user:CANARY@")
    for _ in range(3):
        stack.api.run(quoted, prompt=unique("CANARY"), webhook_url=url)
    stack.produce(LOGS, b"INFO all is well", b"ERROR \x1b[2J disk \xff full")
    watched = Consumer({"bootstrap.servers": stack.settings.kafka_bootstrap_servers, "group.id": GROUP})
    watched.commit(offsets=[TopicPartition(LOGS, 0, 1)], asynchronous=False)
    watched.close()

    assert f"{HOST}:{scripted.ports[1]} is failing" in until_found(stack, "receiver_down")["summary"]
    assert "grew by 3" in until_found(stack, "dead_letters")["summary"]
    until_found(stack, "broker_errors")
    eventually(
        lambda: [each["lag"] for each in diagnosis(stack)["evidence"]["kafka"]["other_groups"][-1]["partitions"]] == [1]
    )
    assert "\x1b[2J" not in command(stack).stdout

    answer = json.loads(command(stack, "--json", "--reading").stdout)
    [question] = [each["body"] for each in scripted.calls('{"findings"') if each["model"] == stack.settings.model_name]
    assert answer["reading"].startswith("Answer") and "receiver_down" in question and "disk" in question
    assert "CANARY" not in question + json.dumps(answer) and "all is well" not in question
    assert stack.sql("SELECT sum(calls) FROM usage WHERE tenant = 'system'") == [(1,)]


def test_the_command_says_what_it_can_without_the_api(stack):
    def causes(**settings):
        done = command(stack, "--json", url=f"http://{HOST}:{free_port()}", **settings)
        assert done.exit_code == 1
        answer = json.loads(done.stdout)
        return [finding["cause"] for finding in answer["findings"]], len(answer["evidence"]["workers"])

    found, workers = causes()
    assert (found[0], workers) == ("api_down", 1)
    assert causes(database_url=f"postgresql://{HOST}:{free_port()}/none") == (["postgres_down", "api_down"], 0)
    assert causes(database_url="") == (["api_down"], 0)


def test_a_worker_that_stops_signs_off(stack):
    [worker] = stack.running("worker")
    assert f":{worker.pid}" in diagnosis(stack)["evidence"]["workers"][0]["name"]
    worker.stop()
    answer = diagnosis(stack, reading=True)
    assert (answer["findings"][0]["cause"], answer["evidence"]["workers"], answer["reading"]) == (
        "no_workers",
        [],
        None,
    )


async def test_many_relays_announce_once(spool):
    spool.settings.diagnosis_topic = FINDINGS
    for _ in range(2):
        await asyncio.gather(*(Schedule(spool).run_if_due() for _ in range(3)))
        spool.sql("UPDATE diagnosis_schedule SET due_at = now()")
    [(payload,)] = spool.sql("SELECT payload FROM outbox")
    assert json.loads(payload)["data"]["new"] == ["relay_down", "no_workers"]


def test_the_published_schema_is_the_events():
    assert {"$schema": SCHEMA["$schema"], **FindingsEvent.model_json_schema()} == SCHEMA
