"""Gathers settings from their sources, and words what is wrong with them."""

import os
import tomllib
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from llmspool.settings.fields import UNPREFIXED, Settings, variable_name
from llmspool.settings.values import SettingError

DOTENV_ENCODING = "utf-8-sig"


def environment() -> dict[str, str]:
    """The non-empty variables of `.env`, and over them those of the process."""
    try:
        saved = dotenv_values(".env", encoding=DOTENV_ENCODING)
    except (OSError, UnicodeDecodeError) as error:
        raise SettingError(f".env cannot be read as UTF-8 text: {error}") from None
    return {name: value for source in (saved, os.environ) for name, value in source.items() if value}


def load_settings(**overrides: Any) -> Settings:
    """Later wins: the TOML file, unprefixed variables, LLMSPOOL_ variables, `overrides`."""
    variables = environment()
    fallback = _read_config(variables.get("LLMSPOOL_CONFIG"))
    fallback |= {field: variables[field.upper()] for field in UNPREFIXED if field.upper() in variables}

    class Sourced(BaseSettings, Settings):
        model_config = SettingsConfigDict(
            env_prefix="LLMSPOOL_",
            env_file=".env",
            env_file_encoding=DOTENV_ENCODING,
            env_ignore_empty=True,
            env_nested_delimiter="__",
            extra="ignore",
        )

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, dotenv_settings, InitSettingsSource(settings_cls, fallback)

    try:
        return Sourced(**overrides)
    except ValidationError as error:
        raise SettingError("\n".join(map(_describe, error.errors()))) from None
    except SettingsError as error:
        raise SettingError(f"A setting that holds a table must be JSON: {error}") from None


def _read_config(path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        config = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"LLMSPOOL_CONFIG: {path} cannot be read as UTF-8 TOML: {error}") from None
    if unknown := sorted(config.keys() - Settings.model_fields.keys()):
        raise SettingError(f"LLMSPOOL_CONFIG: {path} has unknown settings: {', '.join(unknown)}")
    for table in (config.get("pipelines"), config.get("message_types")):
        for each in table.values() if isinstance(table, dict) else ():
            if isinstance(each, dict) and isinstance(each.get("response_schema"), str):
                each["response_schema"] = str(Path(path).parent / each["response_schema"])
    return config


def _describe(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    match error["loc"]:
        case ():
            return message
        case ("models" | "lanes" | "kafka" | "s3" | "pipelines" | "message_types" | "schema_registry", _, *_):
            return f"{'.'.join(map(str, error['loc']))}: {message}"
        case _:
            return f"{variable_name(str(error['loc'][0]))}: {message}"
