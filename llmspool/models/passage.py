"""Claims tasks through a model's gate. The decision and the claim are one transaction, so limits are exact."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from llmspool.db.database import Transaction
from llmspool.db.signals import Signal
from llmspool.jobs.dispatch import Dispatch, dispatch
from llmspool.jobs.kind import JobKind
from llmspool.jobs.leases import Claimant, Reference, claim, locked_if_current, references
from llmspool.jobs.outcomes import Claim
from llmspool.models.allowance import Allowance, Buckets, Demand, Wait
from llmspool.models.gate import Candidate, Decision, decide
from llmspool.models.pace import Pace, Throttle
from llmspool.models.prices import OUTPUT_CAP, WORST_COST, price_parameters
from llmspool.models.spending import Load, read_load
from llmspool.models.state import ModelState, lock_state, save_state
from llmspool.settings import ModelSettings
from llmspool.settings.limits import RateLimits
from llmspool.spool import Spool
from llmspool.tenants.load import lock_tenants
from llmspool.tenants.tenant import Tenant

TOO_DEAR_WAIT_SECONDS = 30
_NO_LIMITS = RateLimits()


@dataclass
class News:
    """What a worker has learnt from its calls since it last came to the gate."""

    throttles: list[Throttle] = field(default_factory=list)
    recent_successes: int = 0
    stated_limits: tuple[int | None, int | None] | None = None
    # By tenant: tokens counted by the provider, less those reserved.
    token_corrections: Counter[str] = field(default_factory=Counter)
    output_caps: int = 0
    output_metered: int = 0  # What was counted beyond the input estimates.
    probes: int = 0
    calls_ended: int = 0  # Of those that passed a limit.

    def __bool__(self) -> bool:
        return bool(self.throttles or self.stated_limits or self.calls_ended)


@dataclass
class Passage:
    """An offered task that is neither claimed nor deferred needs no more attention."""

    state: ModelState
    now: float
    claims: list[Claim]
    limited: bool = False
    deferred: set[str] = field(default_factory=set)
    tenants_deferred: set[str] = field(default_factory=set)
    wait: Wait | None = None
    tenant_waits: dict[str, Wait] = field(default_factory=dict)
    capped_tenants: frozenset[str] = frozenset()


async def pass_gate(
    spool: Spool, name: str, offers: Sequence[Reference], claimant: Claimant, news: News, *, as_fallback: bool
) -> Passage:
    model = spool.settings.models[name]
    terms = price_parameters(model) | {"called_model": name}
    async with spool.db.transaction() as tx:
        [(stored, now, restricted)] = await tx.fetch(
            """
            SELECT (SELECT state::text FROM llmspool.model_states WHERE name = %(called_model)s),
                date_part('epoch', now()),
                ARRAY(
                    SELECT name FROM llmspool.tenants
                    WHERE model_limits ? %(called_model)s OR (spending_cap IS NOT NULL AND %(priced)s)
                )
            """,
            terms | {"priced": model.input_price is not None},
            prepare=True,
        )
        state = ModelState.model_validate_json(stored or "{}")
        unlimited = limits_in_force(model, state, now) == _NO_LIMITS and model.spending_cap is None
        if unlimited and not (news or restricted or as_fallback or state.standstill(now)):
            return Passage(state, now, await claim(tx, spool.tasks, offers, claimant, terms))

        state, now = await lock_state(tx, name)
        _take_in(news, state, model, now)
        ours, candidates, barred = await _read_offers(tx, spool.tasks, offers, claimant, state, terms)
        passage = Passage(state, now, [], limited=True)
        if stop := state.standstill(now):
            decision = Decision(wait=stop)
        else:
            involved = {each.tenant for each in candidates}.intersection(restricted)
            tenants = await lock_tenants(tx, involved) if involved else {}
            load = await read_load(tx, name, model, tenants, now)
            allowed = [each for each in candidates if not (as_fallback and each.tenant in barred)]
            decision = _decide(spool, name, state, claimant.place, allowed, tenants, load, now)
            passage.capped_tenants = frozenset(load.tenant_funds)
        state.post_notices(now, [(None, decision.wait), *decision.tenant_waits.items()])
        await save_state(tx, name, state)

        await dispatch(
            tx, spool.tasks, [Dispatch(each.id, TOO_DEAR_WAIT_SECONDS, "spending_cap") for each in decision.too_dear]
        )
        going = ours | {each.id for each in decision.admitted}
        if going:
            passage.claims = await claim(tx, spool.tasks, [job for job in offers if job[0] in going], claimant, terms)
        if decision.room_left_for_others:
            tx.signal(Signal.MODELS_CHANGED)
    passage.deferred = {each.id for each in candidates} - going - {each.id for each in decision.too_dear}
    passage.tenants_deferred = {each.tenant for each in candidates if each.id in passage.deferred}
    passage.wait, passage.tenant_waits = decision.wait, decision.tenant_waits
    return passage


def limits_in_force(model: ModelSettings, state: ModelState, now: float) -> RateLimits:
    """What is configured, or else what the provider states; and no faster than it has been seen to allow."""
    requests: float | None = model.requests_per_minute or state.stated_requests
    if state.pace and not state.pace.forgotten(now):
        requests = min(requests or float("inf"), state.pace.current(now) * 60)
    return RateLimits(
        requests_per_minute=requests and max(min(round(requests), 10**9), 1),
        tokens_per_minute=model.tokens_per_minute or state.stated_tokens,
        concurrency=model.concurrency,
    )


def _take_in(news: News, state: ModelState, model: ModelSettings, now: float) -> None:
    if news.stated_limits:
        state.stated_requests, state.stated_tokens = news.stated_limits
    if state.pace and state.pace.forgotten(now):
        state.pace = None
    for throttle in news.throttles:
        if state.pace:
            state.pace.note(throttle, now)
        else:
            known = model.requests_per_minute or state.stated_requests
            state.pace = Pace.first(throttle, now, known, news.recent_successes)
    for tenant, tokens in news.token_corrections.items():
        for buckets in (state.buckets, state.tenant_buckets.get(tenant, Buckets())):
            buckets.tokens += tokens
    state.buckets.requests += news.probes
    if news.output_caps:
        weight = min(news.calls_ended / 10, 0.5)
        state.cap_used += weight * (max(news.output_metered / news.output_caps, 0) - state.cap_used)


async def _read_offers(
    tx: Transaction,
    kind: JobKind,
    offers: Sequence[Reference],
    claimant: Claimant,
    state: ModelState,
    terms: dict[str, Any],
) -> tuple[set[str], list[Candidate], set[str]]:
    """Those claimed by an earlier try, those to decide on in the order offered, and tenants barred from the model."""
    if not offers:
        return set(), [], set()
    rows = await tx.fetch(
        f"""
        SELECT id, lease_until IS NOT NULL, tenant, lane, input_estimate + {OUTPUT_CAP} * %(cap_used)s::float8,
            coalesce({WORST_COST}, 0),
            (SELECT %(called_model)s = ANY (models) FROM llmspool.tenants WHERE name = job.tenant) IS FALSE
        FROM {locked_if_current(kind)} AS job WHERE NOT held AND (lease_until IS NULL OR claim_token = %(token)s)
        """,
        terms | {"jobs": references(offers), "token": claimant.token, "cap_used": state.cap_used},
        prepare=True,
    )
    queued = {
        task_id: Candidate(task_id, tenant, lane, Demand(tokens, cost))
        for task_id, running, tenant, lane, tokens, cost, _ in rows
        if not running
    }
    candidates = [queued[task_id] for task_id in dict(offers) if task_id in queued]
    return {row[0] for row in rows if row[1]}, candidates, {row[2] for row in rows if row[6]}


def _decide(
    spool: Spool,
    name: str,
    state: ModelState,
    worker: str,
    candidates: Sequence[Candidate],
    tenants: dict[str, Tenant],
    load: Load,
    now: float,
) -> Decision:
    @cache
    def allowance_of(tenant: str) -> Allowance:
        limits = tenants[tenant].model_limits.get(name) if tenant in tenants else None
        buckets = state.tenant_buckets.setdefault(tenant, Buckets()) if limits else Buckets()
        return Allowance(limits or _NO_LIMITS, buckets, load.running[tenant], load.tenant_funds.get(tenant), now)

    limits = limits_in_force(spool.settings.models[name], state, now)
    model = Allowance(limits, state.buckets, load.running.total(), load.model_funds, now)
    decision = decide(worker, candidates, model, allowance_of, state.line, spool.settings.lane_shares, now)
    if state.pace:
        state.pace.accepted += len(decision.admitted)
    return decision
