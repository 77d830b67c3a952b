from alembic import context
from sqlalchemy import text

from llmspool.db.migrate import engine_for
from llmspool.db.schema import SCHEMA
from llmspool.db.table_locks import lock_tables
from llmspool.db.tables import metadata
from llmspool.settings import load_settings

engine = context.config.attributes.get("engine") or engine_for(load_settings())

with engine.connect() as connection:
    # A user named like the schema has it on the search path, and Alembic would then miss its tables.
    connection.dialect.default_schema_name = "public"
    connection.execute(text("SET LOCAL search_path = public"))
    # Replicas that migrate as they start take turns.
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('llmspool migrate'))"))
    # Look first: IF NOT EXISTS needs the right to create even where a DBA has made the schema.
    if connection.scalar(text("SELECT to_regnamespace(:schema)"), {"schema": SCHEMA}) is None:
        connection.execute(text(f"CREATE SCHEMA {SCHEMA}"))
    context.configure(
        connection=connection,
        target_metadata=metadata,
        version_table_schema=SCHEMA,
        include_schemas=True,
        include_name=lambda name, kind, _parents: kind != "schema" or name == SCHEMA,
    )
    if context.get_context().get_current_revision() not in (None, context.get_head_revision()):
        lock_tables(connection)
    context.run_migrations()
    connection.commit()
