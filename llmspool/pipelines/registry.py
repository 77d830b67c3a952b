"""Reads Avro and JSON Schema records through a Schema Registry, and tells its outages from bad records."""

import contextlib
from collections.abc import Iterator
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext
from pydantic import SecretStr
from pydantic_core import to_jsonable_python

from llmspool.pipelines.formats import read_binary, read_json
from llmspool.pipelines.records import Blocked, Record
from llmspool.refusals import FieldError, Malformed, Refusal
from llmspool.settings import SettingError, Settings

# The pipeline tries again by itself.
_TUNING = {"timeout": 5, "max.retries": 0}
# Subject, version and schema not found. Any other 404 may come from a proxy, or from a wrong URL.
_NOT_REGISTERED = (40401, 40402, 40403)


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        if error.error_code in _NOT_REGISTERED:
            raise Malformed(FieldError("record", "its schema is not in the Schema Registry")) from None
        raise Blocked("schema_registry", f"The Schema Registry answers HTTP {error.http_status_code}.") from None
    except Exception as error:
        raise Blocked("schema_registry", f"The Schema Registry does not answer: {type(error).__name__}.") from None


class _Client(SchemaRegistryClient):
    def get_schema(self, *arguments: Any, **options: Any) -> Any:
        with _asking():
            return _with_text(super().get_schema(*arguments, **options))

    def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        with _asking():
            return _with_text(super().get_schema_by_guid(*arguments, **options))

    def get_version(self, *arguments: Any, **options: Any) -> Any:
        with _asking():
            return super().get_version(*arguments, **options)


def _with_text(schema: Any) -> Any:
    if not schema.schema_str:
        raise ValueError
    return schema


class RegistryReader:
    def __init__(self, settings: Settings, format: str) -> None:
        passed = {
            name.replace("_", "."): value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in settings.schema_registry.items()
        }
        try:
            client = _Client(_TUNING | passed)
        except (ValueError, TypeError, OSError) as error:
            raise SettingError(f"LLMSPOOL_SCHEMA_REGISTRY: {error}") from None
        self._format = format
        options = {"subject.name.strategy": topic_subject_name_strategy}
        self._read: Any
        if format == "avro":
            from confluent_kafka.schema_registry.avro import AvroDeserializer

            self._read = AvroDeserializer(client, conf=options)
        else:
            from confluent_kafka.schema_registry.json_schema import JSONDeserializer

            self._read = JSONDeserializer(None, schema_registry_client=client, conf=options, json_decode=read_json)

    def __call__(self, record: Record) -> Any:
        context = SerializationContext(record.origin.topic, MessageField.VALUE, dict(record.headers))
        try:
            value = self._read(record.value, context)
        except Refusal:
            raise
        except Exception:  # The libraries raise a dozen kinds, and quote the record in them.
            problem = f"is not {self._format} as a Schema Registry's serializer writes it, or does not fit its schema"
            raise Malformed(FieldError("record", problem)) from None
        return _plain(value) if self._format == "avro" else value


def _plain(value: Any) -> Any:
    """Avro's bytes, times, decimals and UUIDs as JSON would hold them."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return read_binary(value) if isinstance(value, bytes) else to_jsonable_python(value)
