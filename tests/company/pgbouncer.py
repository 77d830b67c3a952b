"""A real PgBouncer in transaction mode. conda-forge has none, so it is the one on PATH, or else apt's."""

import os
import shutil
from functools import partial
from urllib.parse import urlsplit

import pytest

from cli.stack import unprivileged
from cli.stack.installs import installed
from cli.stack.ports import HOST, free_port, is_listening
from cli.stack.process import Process
from tests.debian import library_path, unpack

# Few server connections, taken in turn, so that a client rarely gets the same one twice.
CONFIG = """
[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = pgbouncer.users
pool_mode = transaction
default_pool_size = {pool_size}
server_round_robin = 1
"""
POOL_SIZE = 4


class PgBouncer(Process):
    def __init__(self, data_dir, postgres):
        self.port, server = free_port(), urlsplit(postgres.url)
        self._server_port = server.port
        program, env = _program()
        config = CONFIG.format(server=server, host=HOST, port=self.port, pool_size=POOL_SIZE)
        (data_dir / "pgbouncer.ini").write_text(config)
        (data_dir / "pgbouncer.users").write_text(f'"{server.username}" "{server.password}"\n')
        super().__init__(
            "pgbouncer", [*unprivileged.command_prefix(), program, "pgbouncer.ini"], data_dir, env, data_dir
        )

    def start(self):
        super().start()
        self.wait_until(partial(is_listening, self.port))

    def stop(self):
        self.kill()  # Newer versions take SIGTERM to mean: once every client has left.

    def pooled(self, url):
        return url.replace(f":{self._server_port}/", f":{self.port}/")


def _program():
    if on_path := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"):
        return on_path, {}
    if not shutil.which("apt-get"):
        pytest.skip("needs pgbouncer on PATH, or apt-get to fetch it")
    root = installed("pgbouncer", "PgBouncer", lambda folder: unpack(folder, "pgbouncer"))
    return root / "usr/sbin/pgbouncer", {"LD_LIBRARY_PATH": library_path(root)}
