import contextlib
from collections.abc import AsyncIterator

from llmspool.runtime.role import Role


@contextlib.asynccontextmanager
async def ingesting(role: Role) -> AsyncIterator[None]:
    yield
