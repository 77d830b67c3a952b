import psutil
import psycopg
import pytest

from cli.stack.postgres import Postgres
from tests.stack.waiting import wait_until_gone

pytestmark = pytest.mark.timeout(900)  # the first run on a machine downloads the programs


def test_postgres_needs_its_password_and_keeps_commits_through_a_crash(tmp_path):
    postgres = Postgres(tmp_path / "a folder")
    try:
        postgres.start()
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(postgres.url, password="wrong")
        with psycopg.connect(postgres.url) as connection:
            connection.execute("CREATE TABLE notes AS SELECT '你好' AS text")
        postgres.kill()
        postgres.start()
        with psycopg.connect(postgres.url) as connection:
            assert connection.execute("SELECT text, length(text) FROM notes").fetchall() == [("你好", 2)]
    finally:
        postgres.stop()


def test_postgres_starts_while_its_killed_predecessor_is_still_a_zombie(tmp_path):
    first, second = Postgres(tmp_path), Postgres(tmp_path)
    try:
        first.start()
        server = psutil.Process(first.pid)
        family = [server, *server.children()]
        server.kill()
        wait_until_gone(family)
        second.start()
        assert server.status() == psutil.STATUS_ZOMBIE
        assert second.process.running
    finally:
        second.stop()
        first.stop()
