"""Reads and writes objects, in the content store and in the buckets that submissions refer to."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from llmspool.refusals import Unavailable
from llmspool.settings import SettingError, Settings
from llmspool.telemetry import log

if TYPE_CHECKING:
    from obstore.store import LocalStore, RetryConfig, S3Config, S3Store

S3 = "s3://"
_RETRIES: "RetryConfig" = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


class NoSuchObject(Exception):
    pass


class Denied(Unavailable):
    """S3 also says this of a missing object, to a user who may not list its bucket."""


class ObjectStore:
    """Every method raises Unavailable while the store cannot be used."""

    def __init__(self, location: str, options: dict[str, str]) -> None:
        self._location = location
        self._options = options
        self._folder = None if location.startswith(S3) else Path(location).absolute()

    @cached_property
    def _store(self) -> "LocalStore | S3Store":
        from obstore.store import LocalStore, S3Store

        if self._folder:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            return LocalStore(self._folder)
        bucket, _, prefix = self._location.removeprefix(S3).partition("/")
        return S3Store(
            bucket,
            prefix=prefix.strip("/") or None,
            config=cast("S3Config", self._options),
            client_options={"allow_http": True},  # Only an endpoint that the operator gives can be http://.
            retry_config=_RETRIES,
        )

    def check(self) -> None:
        """That the settings make sense, not that the store is up."""
        try:
            self._store  # noqa: B018
        except Exception as error:
            raise SettingError(f"LLMSPOOL_CONTENT_STORE, LLMSPOOL_S3: {str(error).splitlines()[0]}") from None

    async def write(self, name: str, content: bytes) -> None:
        with _reaching():
            await self._store.put_async(name, content, use_multipart=False)  # Abandoned parts could not be erased.
            if self._folder:
                await asyncio.to_thread(_make_durable, self._folder, name)

    async def read(self, name: str, max_bytes: int | None = None) -> bytes:
        with _reaching():
            found = await self._store.get_async(name)
            if max_bytes is not None and found.meta["size"] > max_bytes:
                raise NoSuchObject
            return bytes(await found.bytes_async())

    async def size(self, name: str) -> int:
        with _reaching():
            return (await self._store.head_async(name))["size"]

    async def delete(self, names: Sequence[str]) -> None:
        for name in names:
            with contextlib.suppress(NoSuchObject), _reaching():
                await self._store.delete_async(name)


class Stores:
    def __init__(self, settings: Settings) -> None:
        self._options = {name: value.get_secret_value() for name, value in settings.s3.items()}
        self._buckets: dict[str, ObjectStore] = {}
        self.threshold = settings.large_content_bytes
        self.configured = settings.content_store is not None
        self._own = ObjectStore(settings.content_store, self._options) if settings.content_store else None
        if self._own:
            self._own.check()

    @property
    def own(self) -> ObjectStore:
        if self._own is None:
            raise Unavailable("The content is in the content store, and LLMSPOOL_CONTENT_STORE is not set here.")
        return self._own

    def holding(self, url: str) -> tuple[ObjectStore, str]:
        """The bucket of an s3:// URL, and the object's name in it."""
        bucket, _, name = url.removeprefix(S3).partition("/")
        return self._buckets.setdefault(bucket, ObjectStore(S3 + bucket, self._options)), name


@contextlib.contextmanager
def _reaching() -> Iterator[Any]:
    from obstore.exceptions import BaseError, NotFoundError, PermissionDeniedError

    try:
        yield
    except (FileNotFoundError, NotFoundError):
        raise NoSuchObject from None
    except (BaseError, OSError) as error:
        log.now_and_then("the object store failed", reason=type(error).__name__)
        refusal = Denied if isinstance(error, PermissionDeniedError) else Unavailable
        raise refusal("The object store cannot be reached, or refuses access.") from None


def _make_durable(folder: Path, name: str) -> None:
    """The task that points to the file is committed next, and must not outlive it in a power cut."""
    for path in (folder / name, folder):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
