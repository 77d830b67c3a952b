"""Ids as OpenAI's clients know them: a prefix that tells the kind, and hex digits."""

import re
from typing import NamedTuple
from uuid import UUID

from llmspool.refusals import NotFound


class IdKind(NamedTuple):
    prefix: str
    noun: str

    def public(self, stored: str) -> str:
        return self.prefix + stored.replace("-", "")

    def stored(self, public: str) -> str:
        if not (match := re.fullmatch(f"{self.prefix}([0-9a-f]{{32}})", public)):
            raise self.missing()
        return str(UUID(match[1]))

    def missing(self) -> NotFound:
        return NotFound(f"There is no such {self.noun}.")


FILE = IdKind("file-", "file")
BATCH = IdKind("batch_", "batch")
