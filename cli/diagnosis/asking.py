"""Gets a diagnosis from the API or, while that is down, from PostgreSQL and Kafka themselves."""

import asyncio
import contextlib
import logging
import threading
from concurrent.futures import Future
from typing import Any

import psycopg

from cli.client import Client, Unavailable
from llmspool.diagnosis.evidence import Evidence, KafkaEvidence
from llmspool.diagnosis.findings import Diagnosis, Finding
from llmspool.settings import SettingError, load_settings

PATIENCE_SECONDS = 12  # Twice what the API gives PostgreSQL and Kafka.
NOT_ASKED = "It was not asked."


def ask(window: int, *, reading: bool) -> Diagnosis:
    client, answer = Client(admin=True), Future[Any]()

    def request() -> None:
        try:
            answer.set_result(client.get("/admin/diagnosis", window=window, reading=reading))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=request, daemon=True).start()  # The client would wait minutes for a frozen API.
    try:
        return Diagnosis.model_validate(answer.result(None if reading else PATIENCE_SECONDS))
    except TimeoutError:
        fact = f"It gave no answer within {PATIENCE_SECONDS} s."
    except Unavailable as error:
        fact = str(error)
    return _without_api(window, fact)


def _without_api(window: int, fact: str) -> Diagnosis:
    api_down = Finding(
        cause="api_down",
        summary="The API does not answer. No task can be submitted or read; those accepted are safe.",
        evidence=[fact],
        next_step="Check LLMSPOOL_URL, read the API's log, and start it with `llmspool api`. "
        "It does not start without PostgreSQL.",
    )
    try:
        diagnosis = asyncio.run(_look_directly(window))
        api_down.evidence.append("All else here was read from DATABASE_URL and KAFKA_BOOTSTRAP_SERVERS directly.")
    except (SettingError, psycopg.ProgrammingError):  # No settings here, or another program's database.
        unseen = Evidence(window_seconds=window, database_error=NOT_ASKED, kafka=KafkaEvidence(error=NOT_ASKED))
        diagnosis = Diagnosis(findings=[], evidence=unseen)
        api_down.evidence.append("Run this where the roles' settings are, and it checks the rest without the API.")
    diagnosis.findings.insert(int(any(each.cause == "postgres_down" for each in diagnosis.findings)), api_down)
    diagnosis.no_reading_because = "The API does not answer."
    return diagnosis


async def _look_directly(window: int) -> Diagnosis:
    from llmspool.diagnosis.diagnoser import Diagnoser
    from llmspool.spool import Spool

    settings = load_settings()
    settings.require("database_url", "models")
    logging.getLogger("kafka").disabled = True
    spool = Spool(settings)
    async with contextlib.aclosing(spool.db):
        return await Diagnoser(spool).diagnose(window)
