"""Signing in and out.

A session's secret has two halves. One is an HttpOnly cookie, which no script can read. The other, the proof, is sent
as a header, which no other site can do. Neither is of any use alone.
"""

import contextlib
import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from app.auth import AnyCaller
from app.context import Shared
from llmspool.overview.sessions import SESSION_SECONDS, close_session, is_open, open_session
from llmspool.refusals import Unauthenticated
from llmspool.runtime.loops import DATABASE_AWAY
from llmspool.tenants.directory import Caller
from llmspool.tenants.manage import list_tenants

PROOF_HEADER = "x-console-proof"
_SIGN_IN = "Sign in to the console."

router = APIRouter(prefix="/session")


def _cookie_name(proof: str) -> str:
    """A host's ports share their cookies, and may each have a console."""
    return f"llmspool-{proof[:8]}"


async def session_secret(request: Request, context: Shared) -> str:
    proof = request.headers.get(PROOF_HEADER, "")
    if not (cookie := request.cookies.get(_cookie_name(proof))):
        raise Unauthenticated(_SIGN_IN)
    secret = f"{cookie}.{proof}"
    if context.directory.identify(secret) is None:
        if not await is_open(context.spool.db, secret):
            raise Unauthenticated(_SIGN_IN)
        await context.directory.refresh()  # Another replica has only just opened it.
    return secret


Secret = Annotated[str, Depends(session_secret)]


async def signed_in(secret: Secret, context: Shared) -> Caller:
    if (caller := context.directory.identify(secret)) is None:
        raise Unauthenticated(_SIGN_IN)
    return caller


Viewer = Annotated[Caller, Depends(signed_in)]


@router.post("")
async def sign_in(
    _caller: AnyCaller,
    authorization: Annotated[str, Header()],
    response: Response,
    context: Shared,
    origin: Annotated[str, Header()] = "",
) -> dict[str, str]:
    cookie, proof = secrets.token_hex(24), secrets.token_hex(24)
    await open_session(context.spool.db, authorization.partition(" ")[2].strip(), f"{cookie}.{proof}")
    # With no path, it is for the console's folder, wherever a proxy has put that. Only the browser knows of TLS.
    response.set_cookie(
        _cookie_name(proof),
        cookie,
        max_age=SESSION_SECONDS,
        path=None,
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return {"proof": proof}


@router.get("")
async def describe_viewer(viewer: Viewer, context: Shared) -> dict[str, Any]:
    settings, admin = context.spool.settings, viewer.tenant is None
    models = [name for name in settings.models if admin or viewer.submits_as.may_use_model(name)]
    tenants = []
    if admin:
        with contextlib.suppress(*DATABASE_AWAY):  # The diagnosis is wanted most then.
            tenants = [each.name for each in await list_tenants(context.spool.db)]
    return {
        "admin": admin,
        "tenant": viewer.tenant,
        "submits_as": viewer.submits_as.name,
        "tenants": tenants,
        "models": models,
        "default_model": settings.default_model if settings.default_model in models else None,
        "priced": any(settings.models[name].input_price is not None for name in models),
        "currency": settings.currency,
    }


@router.delete("", status_code=204)
async def sign_out(secret: Secret, request: Request, response: Response, context: Shared) -> None:
    await close_session(context.spool.db, secret)
    await context.directory.refresh()
    response.set_cookie(_cookie_name(request.headers[PROOF_HEADER]), max_age=0, path=None)
