"""Who is calling."""

from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from app.context import Context, Shared
from llmspool.refusals import Forbidden, Unauthenticated
from llmspool.tenants.directory import Caller

_documents_the_scheme = Security(HTTPBearer(auto_error=False, description="A tenant's key, or an admin key."))


def authenticate(context: Context, authorization: str) -> Caller:
    scheme, _, key = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("Send a key, as the header Authorization: Bearer KEY.")
    if (caller := context.directory.identify(key.strip())) is None:
        raise Unauthenticated("The key is unknown or revoked.")
    return caller


async def any_caller(request: Request, context: Shared, _scheme: object = _documents_the_scheme) -> Caller:
    return authenticate(context, request.headers.get("authorization", ""))


AnyCaller = Annotated[Caller, Depends(any_caller)]


async def require_admin(caller: AnyCaller) -> None:
    if caller.tenant is not None:
        raise Forbidden("This route needs an admin key.")
