"""Reads the lines of a batch's input."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from itertools import chain
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from llmspool.batches.chunks import read_chunks
from llmspool.batches.turn import Turn
from llmspool.db.database import Database

TURN_BYTES = 4 * 1024 * 1024
# Between these the relay gets on with publishing.
LINES_AT_A_STRETCH = 50


class Line(BaseModel):
    model_config = ConfigDict(strict=True)

    custom_id: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")
    method: str
    url: str
    body: dict[str, Any]


class Input:
    """The lines after the turn's `last_line`, which it moves on, as far as one turn may read."""

    def __init__(self, db: Database, turn: Turn) -> None:
        self._db = db
        self._turn = turn
        self.at_end = False

    async def lines(self, most: int) -> AsyncIterator[tuple[int, bytes]]:
        turn, size, count = self._turn, 0, 0
        while size < TURN_BYTES:
            chunks = await read_chunks(self._db, [turn.input_file], turn.last_line, most - count + 1, TURN_BYTES // 4)
            if not chunks:
                self.at_end = True
                return
            size += sum(len(chunk.content) for chunk in chunks)
            for number, raw in chain.from_iterable(chunk.lines_after(turn.last_line) for chunk in chunks):
                if count == most:
                    return
                turn.last_line = number
                line = raw.removeprefix(codecs.BOM_UTF8)  # Files that were joined have one in the middle too.
                if line.strip() and (turn.only_lines is None or has_line(turn.only_lines, number)):
                    yield number, line
                    if (count := count + 1) % LINES_AT_A_STRETCH == 0:
                        await asyncio.sleep(0)


def has_line(bits: bytes, number: int) -> bool:
    return number >> 3 < len(bits) and bool(bits[number >> 3] & 1 << (number & 7))


def add_line(bits: bytearray, number: int) -> None:
    bits.extend(bytes(max((number >> 3) + 1 - len(bits), 0)))
    bits[number >> 3] |= 1 << (number & 7)
