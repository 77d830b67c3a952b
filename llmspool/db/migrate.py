"""Applies the migrations."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Engine, NullPool, create_engine

from llmspool.db.schema import connect_patiently
from llmspool.settings import Settings


def engine_for(settings: Settings) -> Engine:
    return create_engine("postgresql+psycopg://", creator=lambda: connect_patiently(settings), poolclass=NullPool)


def alembic_config(settings: Settings) -> Config:
    config = Config(attributes={"engine": engine_for(settings)})
    config.set_main_option("script_location", "llmspool:migrations")
    return config


def migrate_database(settings: Settings) -> None:
    command.upgrade(alembic_config(settings), "head")
