"""Stops the running roles' work for a migration, with no deadlock."""

import time

from sqlalchemy import Connection, text
from sqlalchemy.exc import OperationalError

from llmspool.db.schema import SCHEMA
from llmspool.settings import SettingError

# Under PostgreSQL's deadlock_timeout, so that we give way before it picks a role's transaction to end.
TRY_MILLISECONDS = 500
PATIENCE_SECONDS = 60


def lock_tables(connection: Connection) -> None:
    """Takes them all or none, since the roles lock them in several orders."""
    tables = connection.scalar(
        text("""
            SELECT string_agg(format('%I.%I', schemaname, tablename), ', ' ORDER BY tablename <> 'tasks')
            FROM pg_tables WHERE schemaname = :schema AND tablename <> 'alembic_version'
        """),
        {"schema": SCHEMA},
    )
    connection.execute(text(f"LOCK {tables} IN SHARE UPDATE EXCLUSIVE MODE"))  # Autovacuum yields only to a long wait.
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with connection.begin_nested():
                connection.execute(text(f"SET LOCAL statement_timeout = {TRY_MILLISECONDS}"))
                connection.execute(text(f"LOCK {tables}"))
                connection.execute(text("SET LOCAL statement_timeout TO DEFAULT"))
            return
        except OperationalError as error:
            if error.connection_invalidated:
                raise
            if time.monotonic() > give_up_at:
                raise SettingError(
                    "Nothing was migrated: a long transaction, such as a backup, uses the tables."
                ) from None
            time.sleep(TRY_MILLISECONDS / 1000)
