import json

import pytest

from cli.stack.throwaway import KINDS
from llmspool.kafka import provisioning
from llmspool.kafka.rights import find_missing
from llmspool.settings import SettingError, Settings
from tests.company.secured_kafka import PASSWORD, SecuredKafka
from tests.conftest import started
from tests.harness import eventually, unique


@pytest.fixture(scope="module")
def secured(tmp_path_factory, authority):
    with started(SecuredKafka(tmp_path_factory.mktemp("secured"), authority)) as kafka:
        yield kafka


@pytest.fixture
def user(secured):
    secured.add_user(name := unique("team"))
    return name


@pytest.fixture
def login(secured, user, ca_file):
    properties = {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "SCRAM-SHA-256",
        "sasl_username": user,
        "sasl_password": PASSWORD,
        "ssl_ca_location": ca_file,
    }
    return {"kafka_bootstrap_servers": secured.secure_address, "kafka": properties}


def test_everything_works_with_exactly_the_printed_rights(deploy, secured, user, login, scripted):
    spool = deploy(migrate=False, cluster=secured, lease_seconds=3)
    spool.create_database()
    refused = spool.command("migrate", **login)
    assert refused.returncode == 1
    assert spool.jobs_topic in refused.stderr and "`llmspool topics`" in refused.stderr

    needs = json.loads(spool.command("topics", "--json", kafka_bootstrap_servers=None).stdout)["needs"]

    def grant(*, optional):
        chosen = [need for need in needs if need["optional"] == optional]
        secured.create_topics(need["name"] for need in chosen if need["resource"] == "topic")
        secured.allow(user, [(need["resource"], need["name"], each) for need in chosen for each in need["operations"]])

    grant(optional=False)  # As after an upgrade from a release that had no submit topic.
    eventually(lambda: spool.command("topics", "--check", **login).returncode == 0)
    assert spool.command("migrate", **login).stdout.endswith("All topics exist.\n")

    spool.start("api")
    lost = spool.api.submit()
    spool.sql("DELETE FROM outbox")
    spool.start(*KINDS[1:], **login)
    retried = spool.api.run({"status": 500}, {}, webhook_url=scripted.webhook_url(unique(), {"status": 500}, {}))
    assert (retried["status"], retried["attempts"]) == ("succeeded", 2)
    eventually(lambda: spool.count("deliveries", "failures = 1"))
    spool.make_due()
    eventually(lambda: spool.count("deliveries", "status = 'succeeded'"))
    dead = spool.api.run({"status": 400})
    [letter] = eventually(lambda: spool.messages(spool.topics.dead_letters))
    assert json.loads(letter.value())["task_id"] == dead["id"]
    assert spool.api.wait(lost)["status"] == "succeeded"
    eventually(lambda: sum(map(spool.lag, spool.topics.consumed)) == 0)
    eventually(lambda: spool.admin.get("/admin/pipelines/submit").json()["state"] == "waiting")
    assert spool.admin.get("/admin/pipelines/submit").json()["waiting"]["reason"] == "kafka_rights"

    grant(optional=True)
    spool.produce(spool.topics.submit, json.dumps({"task_id": "by-kafka", "prompt": unique()}))
    [result] = eventually(lambda: spool.messages(spool.topics.results))
    assert json.loads(result.value())["data"]["external_id"] == "by-kafka"
    assert not any(word in role.log_path.read_text() for role in spool.roles for word in ("uthoriz", "pipeline waits"))


def test_check_names_each_missing_topic_and_right(deploy, secured, user, login):
    spool = deploy(migrate=False, cluster=secured, jobs_topic=(one := unique()), lanes={"batch": {"topic": one}})
    jobs, retries, webhooks, webhook_retries, dead, submit, results = spool.topics.all
    group = spool.topics.worker_group
    secured.create_topics([jobs, retries, webhooks, webhook_retries])
    granted = {jobs: ["Read", "Write"], retries: ["Read"], webhooks: ["Write"], dead: ["Write"]}
    secured.allow(user, [("topic", topic, each) for topic, operations in granted.items() for each in operations])
    expected = [
        f"topic {retries}: no right to Write",
        f"topic {webhooks}: no right to Read",
        f"topic {webhook_retries}: no right to Read or Write, so Kafka does not say whether it exists",
        f"topic {dead}: does not exist",
        f"group {group}: no right to Read",
    ]
    settings = spool.settings.model_copy(update=login)
    eventually(lambda: find_missing(settings) == expected)
    secured.allow(user, [("group", group, "Describe")])  # Enough to see it, not to join it.
    checked = spool.command("topics", "--check", **login)
    assert (checked.returncode, checked.stdout.splitlines()[:5]) == (1, expected)
    optional = [line for line in checked.stdout.splitlines() if line.endswith("(needed only to submit by Kafka)")]
    assert [line.split()[1] for line in optional] == [f"{submit}:", f"{results}:", f"{spool.name}.pipeline.submit:"]


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"sasl_password": "not-it"}, "Authentication failed"),
        ({"ssl_ca_location": "probe"}, "certificate verify failed"),
    ],
)
def test_a_failed_login_says_why(login, monkeypatch, caplog, wrong, said):
    monkeypatch.setattr(provisioning, "TIMEOUT_SECONDS", 0.5)
    settings = Settings(**login | {"kafka": login["kafka"] | wrong})

    def explained():
        with pytest.raises(SettingError, match="KAFKA_BOOTSTRAP_SERVERS"):
            find_missing(settings)
        return said in caplog.text

    eventually(explained)
    assert "not-it" not in caplog.text


def test_the_table_lists_a_shared_topic_once_and_needs_no_broker(deploy):
    printed = deploy(migrate=False).command(
        "topics", shared_topic="s", topic_prefix="llm", kafka_bootstrap_servers=None
    )
    assert [line.split()[:3] for line in printed.stdout.splitlines()[1:7]] == [
        ["topic", "s", "Read,"],
        ["topic", "llm.jobs.dlq", "Write"],
        ["group", "llm.workers", "Read"],
        ["topic", "llm.submit", "Read"],
        ["topic", "llm.results", "Write"],
        ["group", "llm.pipeline.submit", "Read"],
    ]
