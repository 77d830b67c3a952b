"""Message parts that name an object in a bucket, in place of holding an image or a text."""

import base64
import mimetypes
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from llmspool.content.store import S3, Denied, NoSuchObject, Stores

TEXT, IMAGE = "text_url", "image_url"
MAX_REFERENCES = 100


class Reference(NamedTuple):
    url: str
    part: dict[str, Any]

    @property
    def is_image(self) -> bool:
        return bool(self.part["type"] == IMAGE)


def references_in(contents: Iterable[Any]) -> Iterator[Reference]:
    for content in contents:
        for part in content if isinstance(content, list) else ():
            target = part.get(part["type"]) if part["type"] in (TEXT, IMAGE) else None
            url = target.get("url") if isinstance(target, dict) else target
            if part["type"] == TEXT or (isinstance(url, str) and url[: len(S3)].lower() == S3):
                yield Reference(str(url), part)


def problem_with(reference: Reference) -> str | None:
    bucket, *path = reference.url.removeprefix(S3).split("/")
    if not (reference.url.startswith(S3) and bucket and path and reference.url.isprintable()):
        return "must be a URL such as s3://bucket/name"
    if len("/".join(path).encode()) > 1024 or any(segment in ("", ".", "..") for segment in path):
        return "has a name that is too long, or holds //, . or .."
    if reference.is_image and not _media_type(reference.url).startswith("image/"):
        return "must end as an image's name does, such as .png or .jpg"
    return None


def lies_within(url: str, places: Iterable[str]) -> bool:
    """A place is a bucket, or a bucket and a folder in it."""
    return any(url.startswith(f"{S3}{place.removeprefix(S3).rstrip('/')}/") for place in places)


async def fill_in(stores: Stores, references: Iterable[Reference], max_bytes: int) -> None:
    """Puts each object's content into its part. Raises ValueError if that can never work."""
    for url, part in references:
        store, name = stores.holding(url)
        try:
            content = await store.read(name, max_bytes)
        except (NoSuchObject, Denied):
            raise ValueError(f"{url} is gone, may not be read, or has grown since the task was submitted") from None
        max_bytes -= len(content)
        if part["type"] == IMAGE:
            options = part[IMAGE] if isinstance(part[IMAGE], dict) else {}
            part[IMAGE] = options | {"url": f"data:{_media_type(url)};base64,{base64.b64encode(content).decode()}"}
            continue
        try:
            part |= {"type": "text", "text": content.decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise ValueError(f"{url} is not UTF-8 text") from None
        del part[TEXT]


def _media_type(url: str) -> str:
    suffix = f".{url.rpartition('.')[2].lower()}"
    return "image/webp" if suffix == ".webp" else mimetypes.types_map.get(suffix, "")  # Python 3.11 lacks WebP.
