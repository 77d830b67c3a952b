"""What the features declare their tables on. Only migrations and their test load these declarations."""

from typing import Any

from sqlalchemy import Column, DateTime, MetaData, func

from llmspool.db.schema import SCHEMA

metadata = MetaData(schema=SCHEMA, naming_convention={"ck": "%(table_name)s_%(constraint_name)s"})


def moment(name: str, *, default_now: bool = False, **options: Any) -> Column[Any]:
    if default_now:
        options |= {"nullable": False, "server_default": func.now()}
    return Column(name, DateTime(timezone=True), **options)
