"""Running totals that transactions add to without waiting for each other.

Each database backend adds to rows of its own, and a total is their sum.
"""

from typing import NamedTuple

from llmspool.db.database import Database


class Tally(NamedTuple):
    table: str
    keys: tuple[str, ...]
    amounts: tuple[str, ...]

    def add(self, rows: str, backend: str = "pg_backend_pid()") -> str:
        """A statement, or part of one. `rows` selects the keys and then the amounts, once for each key."""
        keys, increase = (
            ", ".join(self.keys),
            ", ".join(f"{each} = so_far.{each} + excluded.{each}" for each in self.amounts),
        )
        return f"""
            INSERT INTO {self.table} AS so_far ({keys}, {", ".join(self.amounts)}, backend)
            SELECT *, {backend} FROM ({rows}) AS added ON CONFLICT ({keys}, backend) DO UPDATE SET {increase}
        """

    async def fold(self, db: Database) -> None:
        """Keeps the rows few, as backends come and go."""
        keys, sums = ", ".join(self.keys), ", ".join(f"sum({each})" for each in self.amounts)
        async with db.transaction() as tx:
            await tx.execute(f"""
                WITH folded AS (
                    DELETE FROM {self.table} WHERE ({keys}, backend) IN (
                        SELECT {keys}, backend FROM {self.table}
                        WHERE backend <> 0 AND backend NOT IN (SELECT pid FROM pg_stat_activity) FOR UPDATE SKIP LOCKED
                    )
                    RETURNING *
                )
                {self.add(f"SELECT {keys}, {sums} FROM folded GROUP BY {keys} ORDER BY {keys}", backend="0")}
            """)
