"""What `up` reads of the user's settings, and what it adds to them."""

import base64
import os
import secrets
from pathlib import Path

from pydantic import SecretStr

from cli.stack.env_file import read_env_file
from cli.stack.private_files import kept_secret
from llmspool.settings import Settings, load_settings

LOOPBACK = ["127.0.0.0/8", "::1"]
LOCAL_PARTS = [
    "LLMSPOOL_DATABASE_URL",
    "LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS",
    "LLMSPOOL_MODEL_BASE_URL",
    "LLMSPOOL_MODEL_NAME",
]


def users_settings(data_dir: Path, external: bool) -> Settings:
    # The last run's .env may come back, sourced by a shell or as ./.env. The parts it names have stopped.
    last_run = read_env_file(data_dir / ".env")
    for name in LOCAL_PARTS:
        if name in last_run and os.environ.get(name) == last_run[name]:
            del os.environ[name]
    if data_dir.samefile("."):
        (data_dir / ".env").unlink(missing_ok=True)
    return load_settings() if external else load_settings(database_url=None, kafka_bootstrap_servers=None)


def access_settings(settings: Settings, data_dir: Path) -> dict[str, str]:
    """The keys and the webhook settings: the user's own where set, otherwise generated once and kept."""

    def secret(own: SecretStr | None, name: str, fresh: str) -> str:
        path = data_dir / "secrets" / name
        if own is None:
            return kept_secret(path, fresh)
        if path.exists() and path.read_text() != own.get_secret_value():
            path.unlink()  # the user's value revokes ours for good, so a later run needs a new one
        return own.get_secret_value()

    signing_secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    return {
        "LLMSPOOL_API_KEY": secret(settings.api_key, "api-key", f"key_{secrets.token_hex(20)}"),
        "LLMSPOOL_ADMIN_KEY": secret(settings.admin_key, "admin-key", f"admin_{secrets.token_hex(20)}"),
        "LLMSPOOL_WEBHOOK_SECRET": secret(settings.webhook_secret, "webhook-secret", signing_secret),
        "LLMSPOOL_WEBHOOK_ALLOW": ",".join(dict.fromkeys([*settings.webhook_allow, *LOOPBACK])),
    }


def plaintext_kafka(settings: Settings) -> dict[str, str]:
    """Switches off the TLS or SASL meant for the user's own cluster: the local broker has neither."""
    names = [name for name in settings.kafka if name.lower().replace("_", ".") == "security.protocol"]
    return {f"LLMSPOOL_KAFKA__{name.upper()}": "plaintext" for name in names}
