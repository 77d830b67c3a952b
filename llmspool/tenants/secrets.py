"""Making and hashing keys and signing secrets."""

import base64
import hashlib
import secrets


def new_api_key() -> str:
    return f"lsk_{secrets.token_hex(24)}"


def new_webhook_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def hash_secret(secret: str) -> bytes:
    """Keys are long and random, so a slow hash would add nothing but cost to each request."""
    return hashlib.sha256(secret.encode()).digest()
