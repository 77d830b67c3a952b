"""High-water marks: for each partition of a source, the offset below which every record has been dealt with.

They, and not Kafka's committed offsets, decide what is new. They go by the topic's id, since a recreated topic
uses its offsets again. Rows are always locked in the order of their partitions.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from llmspool.db.database import Database, Transaction, records
from llmspool.pipelines.layout import Pipeline

Offsets = Mapping[int, int]  # By partition.


async def has_started(db: Database, pipeline: Pipeline) -> bool:
    return bool(
        await db.fetch(
            "SELECT 1 FROM llmspool.pipelines WHERE name = %(name)s AND %(source)s = ANY (started_on)",
            {"name": pipeline.name, "source": pipeline.source},
        )
    )


async def start(db: Database, pipeline: Pipeline, topic_id: str, offsets: Offsets) -> None:
    """The first worker's offsets hold. Partitions and topics that appear later are read from their beginning."""
    async with db.transaction() as tx:
        first = await tx.execute(
            """
            INSERT INTO llmspool.pipelines AS pipeline (name, started_on) VALUES (%(name)s, ARRAY[%(source)s])
            ON CONFLICT (name) DO UPDATE SET started_on = pipeline.started_on || excluded.started_on
            WHERE NOT pipeline.started_on @> excluded.started_on
            """,
            {"name": pipeline.name, "source": pipeline.source},
        )
        if first:
            await raise_marks(tx, pipeline, topic_id, offsets)


async def raise_marks(source: Database | Transaction, pipeline: Pipeline, topic_id: str, to: Offsets) -> dict[int, int]:
    """Returns the marks of these partitions. None ever falls."""
    rows = await source.fetch(
        """
        INSERT INTO llmspool.pipeline_marks AS mark (pipeline, topic_id, partition, next_offset)
        SELECT %(name)s, %(topic_id)s, * FROM unnest(%(partitions)s::int[], %(offsets)s::bigint[]) ORDER BY 3
        ON CONFLICT (pipeline, topic_id, partition)
        DO UPDATE SET next_offset = greatest(mark.next_offset, excluded.next_offset)
        RETURNING partition, next_offset
        """,
        {"name": pipeline.name, "topic_id": topic_id, "partitions": list(to), "offsets": list(to.values())},
    )
    return dict(rows)


async def lock_marks(tx: Transaction, pipeline: Pipeline, topic_id: str, partitions: Collection[int]) -> dict[int, int]:
    rows = await tx.fetch(
        """
        SELECT partition, next_offset FROM llmspool.pipeline_marks
        WHERE pipeline = %(name)s AND topic_id = %(topic_id)s AND partition = ANY (%(partitions)s::int[])
        ORDER BY partition FOR UPDATE
        """,
        {"name": pipeline.name, "topic_id": topic_id, "partitions": list(partitions)},
    )
    return dict(rows)


async def move_marks(
    tx: Transaction, pipeline: Pipeline, topic_id: str, to: Offsets, counts: Counter[tuple[int, str]]
) -> None:
    """They must be locked. `counts` is by partition and column."""
    await tx.execute(
        """
        UPDATE llmspool.pipeline_marks AS mark SET next_offset = given.next_offset, tasks = mark.tasks + given.tasks,
            skipped = mark.skipped + given.skipped, unreadable = mark.unreadable + given.unreadable
        FROM json_to_recordset(%(marks)s)
            AS given (partition int, next_offset bigint, tasks int, skipped int, unreadable int)
        WHERE pipeline = %(name)s AND topic_id = %(topic_id)s AND mark.partition = given.partition
        """,
        {
            "name": pipeline.name,
            "topic_id": topic_id,
            "marks": records(
                {"partition": partition, "next_offset": offset}
                | {column: counts[partition, column] for column in ("tasks", "skipped", "unreadable")}
                for partition, offset in to.items()
            ),
        },
    )


async def note_ends(db: Database, pipeline: Pipeline, topic_id: str, ends: Offsets) -> None:
    """Only to show the lag, so a row that is busy is left for the next time."""
    await db.fetch(
        """
        WITH changed AS (
            SELECT partition, given.end_offset FROM llmspool.pipeline_marks AS mark
            JOIN unnest(%(partitions)s::int[], %(ends)s::bigint[]) AS given (partition, end_offset) USING (partition)
            WHERE pipeline = %(name)s AND topic_id = %(topic_id)s AND mark.end_offset <> given.end_offset
            FOR UPDATE OF mark SKIP LOCKED
        )
        UPDATE llmspool.pipeline_marks AS mark SET end_offset = changed.end_offset FROM changed
        WHERE pipeline = %(name)s AND topic_id = %(topic_id)s AND mark.partition = changed.partition RETURNING 1
        """,
        {"name": pipeline.name, "topic_id": topic_id, "partitions": list(ends), "ends": list(ends.values())},
    )
