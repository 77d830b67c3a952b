"""The Idempotency-Key header."""

from fastapi import Request

from app.routes.submit import key_from_header


def idempotency_key(request: Request) -> str | None:
    header = request.headers.get("idempotency-key")
    return None if header is None else key_from_header(header.encode("latin-1"), None)
