"""Reads an upload form as it arrives. Starlette's own reader would first put the whole file on disk."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.bodies import READ_SECONDS, next_chunk
from llmspool.refusals import FieldError, Invalid, TooLarge

# All of a form but its file.
MAX_FORM_BYTES = 64 * 1024


class UploadForm:
    def __init__(self, request: Request) -> None:
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            raise Invalid(FieldError("body", "must be multipart/form-data, with the fields file and purpose"))
        self.fields: dict[str, bytes] = {}
        self.fields_before_file: dict[str, bytes] = {}
        self.filename: str | None = None
        self._request = request
        self._boundary = options[b"boundary"]
        self._header, self._disposition, self._name = b"", b"", ""
        self._pieces: list[bytes] = []
        self._whole = False

    async def file_content(self) -> AsyncIterator[bytes]:
        """The fields are known once this has ended."""
        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_field": self._on_header_name,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_part,
                    "on_part_data": self._on_data,
                    "on_end": self._on_end,
                },
            )
            more, besides_file = True, 0
            while more:
                async with asyncio.timeout(READ_SECONDS):
                    chunk, more = await next_chunk(self._request)
                parser.write(chunk)
                content, self._pieces = b"".join(self._pieces), []
                if (besides_file := besides_file + len(chunk) - len(content)) > MAX_FORM_BYTES:
                    raise TooLarge(f"body: holds more than {MAX_FORM_BYTES:,} bytes besides the field file")
                yield content
        except TimeoutError:
            raise HTTPException(408, f"Nothing of the file arrived for {READ_SECONDS} s.") from None
        except FormParserError:
            self._whole = False
        if not self._whole:
            raise Invalid(FieldError("body", "is not a whole multipart form"))

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def _on_header_end(self) -> None:
        self._header = b""

    def _on_part(self) -> None:
        (_, options), self._disposition = parse_options_header(self._disposition), b""
        self._name = options.get(b"name", b"").decode(errors="replace")
        if self._name != "file":
            self.fields[self._name] = b""
        elif self.filename is None:
            self.filename = options.get(b"filename", b"upload").decode(errors="replace")
            self.fields_before_file = dict(self.fields)
        else:
            raise Invalid(FieldError("file", "must be given only once"))

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._pieces.append(data[start:end])
        else:
            self.fields[self._name] += data[start:end]

    def _on_end(self) -> None:
        self._whole = True
