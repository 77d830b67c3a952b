import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from confluent_kafka.admin import ConfigResource
from sqlalchemy import text

from llmspool.db.migrate import alembic_config, engine_for
from llmspool.db.schema import REQUIRED_REVISION
from llmspool.db.tables import metadata

SCHEMA_IN_WORDS = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, is_identity, column_default)
    FROM information_schema.columns WHERE table_schema = 'llmspool'
    UNION SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = 'llmspool'::regnamespace
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'llmspool'
"""


def test_the_migrations_make_exactly_the_declared_tables(deploy):
    migrated, declared = deploy(), deploy(migrate=False)
    declared.create_database()
    with engine_for(declared.settings).begin() as connection:
        connection.execute(text("CREATE SCHEMA llmspool"))
        metadata.create_all(connection)
    made = {line for (line,) in migrated.sql(SCHEMA_IN_WORDS) if "alembic_version" not in line}
    assert made == {line for (line,) in declared.sql(SCHEMA_IN_WORDS)}
    config = alembic_config(migrated.settings)
    command.check(config)
    assert ScriptDirectory.from_config(config).get_heads() == [REQUIRED_REVISION]


def test_roles_refuse_an_unmigrated_database_and_migrate_mends_it(deploy):
    spool = deploy(migrate=False, topic_partitions=3)
    spool.create_database()
    for role in ("api", "relay", "worker"):
        refused = spool.command(role, "--port", "0")
        assert (refused.returncode, refused.stderr.strip().rpartition(". ")[2]) == (1, "Run: llmspool migrate")

    assert spool.command("migrate", "--no-topics").returncode == 0
    assert spool.jobs_topic not in spool.kafka_admin.list_topics().topics
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(spool.command, ["migrate"] * 2)] == [0, 0]
    assert spool.command("migrate").stdout.endswith("All topics exist.\n")
    topics = {name: each for name, each in spool.kafka_admin.list_topics().topics.items() if spool.name in name}
    suffixes = {"jobs", "jobs.retry", "jobs.dlq", "webhooks", "webhooks.retry", "submit", "results"}
    suffixes |= {"jobs.batch.default", "jobs.batch.default.retry"}
    assert {name.removeprefix(f"{spool.name}.") for name in topics} == suffixes
    assert {len(each.partitions) for each in topics.values()} == {3}
    [config] = spool.kafka_admin.describe_configs([ConfigResource("topic", spool.jobs_topic)]).values()
    assert config.result()["min.insync.replicas"].value == "1"


def test_a_role_starts_on_a_newer_schema(deploy):
    spool = deploy()
    spool.sql("UPDATE alembic_version SET version_num = '9999'")
    spool.start("api")
    assert spool.api.submit()["status"] == "queued"


@pytest.mark.parametrize(
    ("role", "settings", "named"),
    [
        ("worker", {"concurrency": "many"}, "LLMSPOOL_CONCURRENCY"),
        ("worker", {"kafka_bootstrap_servers": None}, "KAFKA_BOOTSTRAP_SERVERS"),
        ("relay", {"kafka": {"no.such.property": 1}}, "no.such.property"),
        ("worker", {"models": {"m": {"base_url": "http://a", "name": "a", "api_key_env": "UNSET_KEY"}}}, "UNSET_KEY"),
        ("api", {"model_base_url": None, "model_name": None}, "MODEL_BASE_URL"),
        ("api", {"api_key": None, "admin_key": None}, "LLMSPOOL_API_KEY"),
    ],
)
def test_a_bad_setting_stops_start_up_with_its_name(deploy, role, settings, named):
    done = deploy().command(role, "--port", "0", **settings)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert named in done.stderr


def test_a_wrong_password_is_named_and_not_printed(shared):
    user, _, rest = shared.database_url.partition("@")
    done = shared.command("api", database_url=f"{user}-wrong@{rest}")
    assert (done.returncode, done.stderr.startswith("Error: DATABASE_URL:")) == (1, True)
    assert "-wrong" not in done.stderr


def test_a_taken_port_is_named(shared):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in shared.command("api", "--port", str(port)).stderr
