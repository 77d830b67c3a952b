import contextlib

import pytest

from cli.scripted.process import Scripted
from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from cli.stack.throwaway import KINDS
from llmspool.spool import Spool
from tests.harness import Deployment
from tests.verbs import prepare

# Short waits, and few partitions to create.
QUICK = {"retry_base_seconds": 0.05, "topic_partitions": 2}


def pytest_collection_modifyitems(items):
    """These take longest, and begun last they would leave a core idle."""
    first = ("tests/drill/test_drill.py", "tests/stack/test_up.py")
    items.sort(key=lambda item: not item.nodeid.startswith(first))


@contextlib.contextmanager
def started(part):
    try:
        part.start()
        yield part
    finally:
        part.stop()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("stack")


@pytest.fixture(scope="session")
def postgres(data_dir):
    with started(Postgres(data_dir)) as postgres:
        yield postgres


@pytest.fixture(scope="session")
def kafka(data_dir):
    with started(Kafka(data_dir)) as kafka:
        yield kafka


@pytest.fixture(scope="session")
def scripted(data_dir):
    with started(Scripted(data_dir, keep_bodies=True)) as scripted:
        yield scripted


@pytest.fixture(scope="session")
def shared(data_dir, postgres, kafka, scripted):
    """One running deployment, for the tests that only use it."""
    settings = QUICK | {"model_api_key": "sk-provider-secret", "max_response_bytes": 1_000_000}
    with contextlib.closing(Deployment(data_dir, postgres, kafka, scripted, **settings)) as deployment:
        deployment.migrate()
        deployment.start(*KINDS)
        yield deployment


@pytest.fixture
def api(shared):
    return shared.api


@pytest.fixture
def admin(shared):
    return shared.admin


@pytest.fixture
def deploy(data_dir, postgres, kafka, scripted):
    """Makes a deployment of the test's own, with the roles named running."""
    with contextlib.ExitStack() as deployments:

        def make(*kinds, migrate=True, database=postgres, cluster=kafka, **settings):
            deployment = Deployment(data_dir, database, cluster, scripted, **QUICK | settings)
            deployments.callback(deployment.close)
            if migrate:
                deployment.migrate()
            deployment.start(*kinds)
            return deployment

        yield make


@pytest.fixture
async def spool(deploy):
    """A migrated database with no role running, for tests that call the verbs themselves."""
    deployment = deploy()
    spool = Spool(deployment.settings)
    spool.deployment, spool.sql = deployment, deployment.sql
    async with contextlib.aclosing(spool.db):
        await prepare(spool)
        yield spool
