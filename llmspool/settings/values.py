"""The kinds of value that settings hold."""

import base64
import binascii
import ipaddress
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints
from pydantic_settings import NoDecode

NAME_PATTERN = r"^[a-z0-9][a-z0-9-]{0,62}$"


class SettingError(Exception):
    """A reason not to start, worded for the operator. It names the setting and never quotes a secret."""


def _check_database_url(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("must start with postgresql:// or postgres://")
    return url


def _check_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// URL")
    if parts.username is not None:
        raise ValueError("must hold no credentials; give the key by itself")
    return url


def check_header_safe(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
        raise ValueError("must be printable ASCII with no spaces or line breaks")
    return secret


def _check_webhook_secret(secret: SecretStr) -> SecretStr:
    prefix, _, encoded = secret.get_secret_value().partition("_")
    try:
        size = len(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    except binascii.Error:
        size = 0
    if prefix != "whsec" or not 24 <= size <= 64:
        raise ValueError("must be whsec_ followed by the base64 of 24 to 64 random bytes")
    return secret


def _check_host_or_network(entry: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", entry):
        ipaddress.ip_network(entry, strict=False)
    return entry.lower()


def split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Price = Annotated[float, Field(ge=0, le=10**9)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_check_database_url)]
BaseUrl = Annotated[str, AfterValidator(_check_base_url)]
ProviderKey = Annotated[SecretStr, AfterValidator(check_header_safe)]
ApiKey = Annotated[SecretStr, Field(min_length=16), AfterValidator(check_header_safe)]
WebhookSecret = Annotated[SecretStr, AfterValidator(_check_webhook_secret)]
HostsAndNetworks = Annotated[
    list[Annotated[str, AfterValidator(_check_host_or_network)]], NoDecode, BeforeValidator(split_commas)
]
