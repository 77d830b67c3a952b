"""Checks at start-up that the database is reachable and migrated."""

import time
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn, Ping

from llmspool.db.connections import connection_options
from llmspool.settings import SettingError, Settings
from llmspool.telemetry import log

SCHEMA = "llmspool"
# Revisions are numbered in order. A later one is fine, so that adjacent releases can run together.
REQUIRED_REVISION = "0007"
CONNECT_PATIENCE_SECONDS = 30


def connect_patiently(settings: Settings) -> psycopg.Connection[Any]:
    """Waits a while for a server that is not up yet, but not for one that turns us away."""
    options = connection_options(settings)
    give_up_at = time.monotonic() + CONNECT_PATIENCE_SECONDS
    while True:
        server_up = PGconn.ping(make_conninfo(**options).encode()) == Ping.OK
        try:
            return psycopg.connect(prepare_threshold=None, **options)  # A pooler may not carry prepared statements.
        except psycopg.OperationalError as error:
            if server_up or time.monotonic() > give_up_at:
                raise SettingError(f"DATABASE_URL: {error}") from None
            log.warning("waiting for the database at DATABASE_URL", **log.describe(error))
            time.sleep(1)


def require_schema(settings: Settings) -> None:
    with connect_patiently(settings) as connection:
        try:
            row = connection.execute(f"SELECT version_num FROM {SCHEMA}.alembic_version").fetchone()
        except psycopg.errors.UndefinedTable:
            row = None
        except psycopg.errors.InsufficientPrivilege as error:
            raise SettingError(f"DATABASE_URL: {error}") from None
    if row is None or row[0] < REQUIRED_REVISION:
        raise SettingError("The database is not migrated for this release. Run: llmspool migrate")
