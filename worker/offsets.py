"""Which of a partition's messages are done with. Calls end in any order, but an offset covers all below it."""

from msgspec import Struct

from llmspool.jobs.message import JobMessage
from llmspool.jobs.outcomes import Origin


class PartitionProgress:
    """The consumer's thread adds and commits, the event loop removes; each step is atomic under the GIL."""

    def __init__(self) -> None:
        self.open: set[int] = set()
        self.read_up_to = -1
        self.committed = -1
        self.revoked = False

    def add(self, offset: int) -> None:
        self.open.add(offset)
        self.read_up_to = offset + 1

    def committable(self) -> int:
        return min(self.open.copy(), default=self.read_up_to)


class Received(Struct, eq=False, gc=False):
    message: JobMessage
    origin: Origin
    progress: PartitionProgress

    def done(self) -> None:
        """Its outcome is stored, or it claimed nothing."""
        self.progress.open.discard(self.origin.offset)
