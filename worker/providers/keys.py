"""A model's key, from its settings, the environment or a secret file."""

import contextlib
import time
from pathlib import Path

from pydantic import SecretStr

from llmspool.settings import ModelSettings, SettingError
from llmspool.settings.loading import environment
from llmspool.settings.values import check_header_safe

REREAD_SECONDS = 1.0


class Key:
    def __init__(self, name: str, model: ModelSettings) -> None:
        self._file = model.api_key_file
        self._read_at = time.monotonic()
        self._value = model.api_key.get_secret_value() if model.api_key else None
        if self._file is not None:
            try:
                self._value = _read(self._file)
            except (OSError, ValueError) as error:
                raise SettingError(f"models.{name}.api_key_file: {error}") from None
        elif model.api_key_env is not None:
            try:
                self._value = _checked(environment()[model.api_key_env])
            except KeyError:
                raise SettingError(f"models.{name}.api_key_env: {model.api_key_env} is not set") from None
            except ValueError as error:
                raise SettingError(f"{model.api_key_env}: {error}") from None

    def current(self) -> str | None:
        if self._file is not None and (now := time.monotonic()) - self._read_at >= REREAD_SECONDS:
            self._read_at = now
            with contextlib.suppress(OSError, ValueError):  # Caught halfway through a rotation: keep the last key.
                self._value = _read(self._file)
        return self._value


def _read(file: Path) -> str:
    return _checked(file.read_text(encoding="utf-8-sig", errors="replace").strip())


def _checked(key: str) -> str:
    return check_header_safe(SecretStr(key)).get_secret_value()
