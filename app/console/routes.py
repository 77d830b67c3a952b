"""The console's files, and the routes behind them."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from app.console import gateway, lists, session
from llmspool.refusals import NotFound

FOLDER = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",  # With the line above, the browser refuses to make markup of any string.
)
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}

router = APIRouter(prefix="/console", include_in_schema=False)
for part in (session, lists, gateway):
    router.include_router(part.router)


@cache
def _files() -> dict[str, bytes]:
    paths = (path for path in FOLDER.rglob("*") if path.suffix in MEDIA_TYPES)
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}


@router.get("")
async def enter_console() -> Response:
    """Relative, like every address in the console, so that it works under a proxy's prefix."""
    return RedirectResponse("console/")


@router.get("/")
async def show_console() -> Response:
    return await show_file("index.html")


@router.get("/static/{name:path}")
async def show_file(name: str) -> Response:
    if name not in _files():
        raise NotFound("There is no such file.")
    return Response(_files()[name], headers=HEADERS, media_type=MEDIA_TYPES[Path(name).suffix])
