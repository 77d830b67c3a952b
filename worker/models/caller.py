"""Calls one model, and turns what happens into an outcome."""

import time
from collections.abc import Sequence
from functools import partial

import msgspec

from llmspool.jobs.leases import Claimant, Reference
from llmspool.jobs.outcomes import Claim, Failure, NotCalled, Outcome, Success
from llmspool.models.pace import Throttle
from llmspool.models.passage import Passage, pass_gate
from llmspool.models.prices import ASSUMED_CAP
from llmspool.models.usage import record_probe
from llmspool.ordering.threads import read_earlier_turns
from llmspool.refusals import NotFound, Unavailable
from llmspool.runtime.batcher import Batcher
from llmspool.runtime.loops import DATABASE_AWAY, until_database_answers
from llmspool.spool import Spool
from llmspool.tasks.content import assemble_request, stow_answer
from llmspool.tasks.kind import TaskDetails
from worker.calls import Caller
from worker.http import Destination, HttpClient, NoReply
from worker.models.health import PARKING_REASONS, Health
from worker.models.meter import Meter
from worker.providers.provider import PROBE_CAP, Prepared, Provider
from worker.providers.reading import Blame, CallError, Reading
from worker.proxies import Proxies
from worker.retries import model_gaps, next_delay

UNKNOWN_MODEL_WAIT_SECONDS = 10
STORE_WAIT_SECONDS = 10
PROBE_TIMEOUT_SECONDS = 30
LOW_CREDIT_WAIT_SECONDS = 60
# A task throttled more often than this may itself be the cause, and is judged like any other failure.
PLAIN_THROTTLES = 3
# How servers turn down a chat with a model for embeddings, or the reverse.
WRONG_KIND_OF_CALL = (400, 403, 404, 405, 422, 501)


class ModelFailure(Failure, kw_only=True):
    error: CallError
    started: float


class ModelCaller(Caller):
    def __init__(self, spool: Spool, name: str, http: HttpClient, proxies: Proxies) -> None:
        self.model = name
        self.meter = Meter()
        self.health = Health(spool.db, name, self._probe)
        self._name = name
        self._spool = spool
        self._settings = spool.settings
        self._http = http
        self._provider = Provider(name, spool.settings.models[name])
        urls = {False: self._provider.url, True: self._provider.embeddings_url}
        self._destinations = {embeds: Destination(url, proxies.for_url(url)) for embeds, url in urls.items() if url}
        self._earlier_turns = Batcher(partial(read_earlier_turns, spool.db, spool.settings))
        self._clock_offset = 0.0  # The database's time, less the monotonic clock.
        self._capped_tenants: set[str] = set()
        self._embeds: bool | None = None  # The kind of call that it last answered.

    async def pass_gate(self, offers: Sequence[Reference], claimant: Claimant, *, as_fallback: bool) -> Passage:
        news = self.meter.take_news()
        try:
            passage = await pass_gate(self._spool, self._name, offers, claimant, news, as_fallback=as_fallback)
        except Exception:
            self.meter.news.throttles += news.throttles  # The rest only refines estimates.
            raise
        self._clock_offset = passage.now - time.monotonic()
        self._capped_tenants -= {claim.tenant for claim in passage.claims}
        self._capped_tenants |= passage.capped_tenants
        self.meter.admitted(passage)
        self.health.saw(passage.state)
        return passage

    async def call(self, claim: Claim) -> Outcome:
        task: TaskDetails = claim.details
        if not task.allowed:
            message = f"The tenant may no longer use the model {task.model}. Nothing was sent."
            return NotCalled(error_type="model_not_allowed", error_message=message)
        body = task.body
        if task.in_thread or task.has_references or not body:
            assembled = await self._assemble(claim, task)
            if isinstance(assembled, NotCalled):
                return assembled
            body = assembled
        # A spending cap holds only if the answer is no longer than what was reserved for it.
        capped = claim.tenant in self._capped_tenants or self._settings.models[self._name].spending_cap is not None
        prepared = self._provider.prepare(
            body,
            idempotency_key=f"{claim.id}-{claim.run}",
            repair=task.repair,
            default_cap=ASSUMED_CAP if capped else None,
        )
        if isinstance(prepared, CallError):
            return NotCalled(error_type=prepared.type, error_message=prepared.message)

        started = time.monotonic()
        seconds = task.timeout_ms / 1000 if task.timeout_ms else self._settings.timeout_seconds
        self.health.call_began(started, seconds)
        try:
            reading, status, response = await self._send(prepared, seconds)
        finally:
            self.health.call_ended()
        answer = reading.answer
        if _provider_works(answer):
            self.health.worked(started)
            self.meter.answered(claim, reading)
        outcome = (
            self._failure(claim, task, answer, started)
            if isinstance(answer, CallError)
            else Success(result=msgspec.json.encode(answer), response=response)
        )
        outcome.http_status, outcome.cost = status, reading.cost
        outcome.input_tokens, outcome.output_tokens = reading.input_tokens, reading.output_tokens
        return outcome

    async def _assemble(self, claim: Claim, task: TaskDetails) -> bytes | NotCalled:
        try:
            earlier = await self._earlier_turns.add(claim.id, task.size) if task.in_thread else []
            return await assemble_request(self._spool, claim.id, task.body, earlier, task.size)
        except ValueError as error:
            return NotCalled(error_type="invalid_request", error_message=f"Nothing was sent: {error}.")
        except Unavailable:
            return NotCalled(retry_in=STORE_WAIT_SECONDS, waiting_reason="object_store")
        except (NotFound, *DATABASE_AWAY):
            return NotCalled()

    async def judge(self, claim: Claim, failure: Failure) -> None:
        if not isinstance(failure, ModelFailure) or _provider_works(failure.error):
            return
        error = failure.error
        if error.blame is Blame.THROTTLE:
            failure.throttled = True
            if claim.throttles >= PLAIN_THROTTLES and await self.health.is_tasks_fault(claim, error, failure.started):
                return
            self.meter.throttled(Throttle(claim.claimed_at.timestamp(), error.retry_after, claim.throttles > 0))
            failure.retry_in, failure.waiting_reason = error.retry_after, "rate_limit"
        elif await self.health.is_tasks_fault(claim, error, failure.started):
            return
        elif error.blame is Blame.QUOTA and not self.health.parked:
            failure.retry_in, failure.waiting_reason = LOW_CREDIT_WAIT_SECONDS, "provider_quota"
        else:  # The gate keeps it from the provider until that is ready.
            failure.retry_in, failure.waiting_reason = 0, None
        failure.spends_attempt = False

    async def stow(self, answer: Success) -> None:
        await stow_answer(self._spool, answer)

    def settled(self, claim: Claim) -> None:
        self.meter.settled(claim)

    async def _send(self, prepared: Prepared, seconds: float) -> tuple[Reading, int | None, bytes]:
        try:
            reply = await self._http.post(
                self._destinations[prepared.embeds],
                prepared.headers,
                prepared.body,
                seconds=seconds,
                max_bytes=self._settings.max_response_bytes,
            )
        except NoReply as silence:
            error_type = "timeout" if silence.timed_out else "provider_error"
            return Reading(CallError(Blame.OUTAGE, error_type, str(silence), 0, silence.maybe_sent)), None, b""
        reading = self._provider.read(prepared, reply)
        if not isinstance(reading.answer, CallError):
            self._embeds = prepared.embeds
        return reading, reply.status, reply.body

    def _failure(self, claim: Claim, task: TaskDetails, error: CallError, started: float) -> ModelFailure:
        gaps = [] if error.blame is Blame.REQUEST else model_gaps(self._settings, task.lane, task.max_attempts)
        delay = next_delay(gaps, claim.failures, error.retry_after)
        return ModelFailure(
            error=error,
            started=started,
            error_type=error.type,
            error_message=error.message,
            possibly_billed=error.possibly_billed,
            retry_in=0 if error.repair and delay is not None else delay,  # Waiting would not make a repair likelier.
            hint=error.repair,
        )

    async def _probe(self, full_length: bool) -> CallError | None:
        """No setting says whether a model chats or embeds, so until it has done either, both may be tried."""
        cap = (self._settings.models[self._name].max_tokens or ASSUMED_CAP) if full_length else PROBE_CAP
        provider = self._provider
        error, status = await self._send_probe(provider.embeddings_probe() if self._embeds else provider.probe(cap))
        if self._embeds is None and status in WRONG_KIND_OF_CALL and provider.embeddings_url:
            other_error, status = await self._send_probe(provider.embeddings_probe())
            return error if status in WRONG_KIND_OF_CALL else other_error
        return error

    async def _send_probe(self, probe: Prepared) -> tuple[CallError | None, int | None]:
        sent_at = time.monotonic() + self._clock_offset
        reading, status, _ = await self._send(probe, min(PROBE_TIMEOUT_SECONDS, self._settings.timeout_seconds))
        self.meter.probed()
        if reading.input_tokens is not None:
            used = (reading.input_tokens, reading.output_tokens or 0, reading.cost or 0)
            await until_database_answers("record a probe", lambda: record_probe(self._spool.db, self._name, *used))
        error = reading.answer
        if not isinstance(error, CallError) or _provider_works(error):
            return None, status
        if error.blame is Blame.THROTTLE:
            self.meter.throttled(Throttle(sent_at, error.retry_after, says_little=True))
        return error, status


class UnknownModel(Caller):
    """Passes a task on to a worker with newer settings."""

    async def call(self, claim: Claim) -> Outcome:
        return NotCalled(retry_in=UNKNOWN_MODEL_WAIT_SECONDS, waiting_reason="unknown_model")


def _provider_works(answer: object) -> bool:
    return not isinstance(answer, CallError) or (
        answer.blame is not Blame.THROTTLE and answer.blame not in PARKING_REASONS
    )
