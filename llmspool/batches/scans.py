"""Reads from indexes whose entries come and go by the thousand each second."""

from llmspool.db.database import Database, Parameters, Row


async def fetch_by_index(db: Database, statement: str, parameters: Parameters = None) -> list[Row]:
    """Only a plain index scan marks dead entries. Any other would visit all of a batch's past again each time."""
    async with db.transaction() as tx:
        await tx.execute("SET LOCAL enable_bitmapscan = off")
        return await tx.fetch(statement, parameters)
