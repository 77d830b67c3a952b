"""Shows the task that a sample record would become, with no database, broker or model."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import orjson
from pydantic import SecretStr

from llmspool.jobs.outcomes import Origin
from llmspool.pipelines.control import known_pipeline
from llmspool.pipelines.records import Record, Terms
from llmspool.pipelines.shaper import new_shaper
from llmspool.refusals import Conflict
from llmspool.settings import ModelSettings, Settings
from llmspool.spool import Spool
from llmspool.tasks.unreadable import BornFailed
from llmspool.tenants.tenant import Tenant


def try_sample(
    settings: Settings, name: str, value: bytes, key: str | None, headers: Mapping[str, bytes]
) -> dict[str, Any] | None:
    """None if the record would be skipped. The tenant counts as one with no limits, topics or buckets."""
    unused: dict[str, Any] = {"database_url": SecretStr("postgresql://"), "content_store": None}
    if not settings.models:  # `llmspool up` would supply one.
        unused |= {"models": {"default": ModelSettings(base_url="http://localhost", name="default")}}
        unused |= {"default_model": "default"}
    spool = Spool(settings.model_copy(update=unused))
    pipeline = known_pipeline(spool, name)
    # A registry's record begins with a byte below 2. Any other sample is the record's JSON.
    if pipeline.config and pipeline.config.format in ("avro", "json_schema") and value[:1] > b"\1":
        pipeline = pipeline._replace(config=pipeline.config.model_copy(update={"format": "json"}))
    now = datetime.now(UTC)
    record = Record(
        Origin(pipeline.source, 0, 0), value, key.encode() if key else None, headers, int(now.timestamp() * 1000)
    )
    terms = Terms(Tenant(name=pipeline.tenant, created_at=now, unfinished=0), secrets.token_bytes())
    task = new_shaper(spool, pipeline, None).shape(record, terms)
    if isinstance(task, BornFailed):
        raise Conflict(f"The record would become a dead letter: {task.reason}")
    if task is None:
        return None
    request: dict[str, Any] = orjson.loads(task.body)
    return request | {
        "model": task.model,
        "lane": task.lane,
        "thread_id" if task.in_thread else "ordering_key": task.ordering_key,
        "external_id": task.external_id,
        "input": ((task.callback and task.callback.carried) or {}).get("input"),
        "output": task.callback_topic,
    }
