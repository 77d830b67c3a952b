"""Why a model's tasks wait: it is stopped, limited, slow or failing."""

from collections import Counter
from collections.abc import Iterator

from llmspool.diagnosis.evidence import Evidence
from llmspool.diagnosis.findings import Finding
from llmspool.diagnosis.rules.load import Load
from llmspool.diagnosis.rules.slots import slots_full, unexplained
from llmspool.diagnosis.rules.wording import counted, duration, listed, rate

SLOWER_TIMES, SLOWER_SECONDS = 3, 1
MANY_ERRORS, FEWEST_ERRORS = 0.2, 5
SHARED_LIMIT = "No: the limit holds across all workers."

_PARKED = {
    "provider_auth": (
        "The provider rejects the key of model {}.",
        "Give the workers a valid key: replace its api_key_file, or change the variable and restart them.",
    ),
    "provider_quota": (
        "The account behind model {} is empty, or at its quota.",
        "Top up the account, or raise its limit at the provider.",
    ),
    "provider_outage": (
        "The provider of model {} is down, or cannot be reached.",
        "Check the provider's status, and the model's base_url and name.",
    ),
}
_SET_ASIDE = {
    "unknown_model": ("their model is unknown to a worker", "Give every worker the same models, and restart it."),
    "upgrade": ("a newer release wrote their messages", "Finish upgrading the workers."),
    "object_store": ("the object store does not answer", "Check the store, and the workers' access to it."),
}


def judge_model(load: Load, *, explained: bool) -> list[Finding]:
    """With `explained`, an earlier stage accounts for any wait."""
    if stopped := list(_stopped(load)):
        return stopped
    limited, slow = list(_limited(load)), list(_slow(load))
    # A slow model is why calls pile up against a limit on their number, but not why they are throttled.
    found = [*slow, *limited] if load.model.state == "capacity" else [*limited, *slow]
    if load.late and not found:
        found += slots_full(load)
    found += _failing(load)
    return found or (list(unexplained(load)) if load.late and not explained else [])


def set_aside(evidence: Evidence) -> Iterator[Finding]:
    for reason, (why, next_step) in _SET_ASIDE.items():
        if queues := {each.queue: each.reasons[reason] for each in evidence.queues if reason in each.reasons}:
            yield Finding(
                cause=reason,
                summary=f"Tasks are set aside because {why}.",
                evidence=[f"Set aside: {counted(sum(queues.values()), 'task')}, in {listed(queues)}."],
                next_step=next_step,
                more_workers="No: they would set the tasks aside too.",
            )


def _stopped(load: Load) -> Iterator[Finding]:
    model = load.model
    resume = f"`llmspool models resume {model.name}`"
    if model.state == "paused":
        yield load.finding(
            "paused",
            f"Model {model.name} is paused.",
            ["An admin paused it. Its tasks wait, and do not go to a fallback."],
            f"When it may run again: {resume}.",
            "No: none would call it.",
            moving=False,
        )
    elif model.state in _PARKED:
        summary, next_step = _PARKED[model.state]
        facts = [f"It has been parked for {duration(model.parked_seconds or 0)}. Its tasks spend no attempts."]
        if errors := Counter(model.errors) + Counter({"HTTP 429": model.throttled}):
            facts.append(f"Its last calls failed with: {_tallied(errors)}.")
        if model.fallbacks:
            facts.append(f"Its tasks go to {listed(model.fallbacks)} where they can.")
        yield load.finding(
            model.state,
            summary.format(model.name),
            facts,
            f"{next_step} `llmspool models list` shows what the provider said. "
            f"Work resumes by itself, or at once with {resume}.",
            "No: their calls would fail in the same way.",
            moving=False,
        )


def _limited(load: Load) -> Iterator[Finding]:
    model, limits = load.model, load.model.limits
    # Several tenants' caps, or one task that is too dear, look alike from the queue.
    if model.state == "spending_cap" or (load.reasons["spending_cap"] and not model.tenant_waits):
        cap = "" if model.spending_cap is None else f" of its cap of {model.spending_cap:,.2f}"
        yield load.finding(
            "spending_cap",
            f"A spending cap holds back the tasks of model {model.name}.",
            [f"The model has spent {model.spent:,.2f}{cap}. A call starts only if its greatest cost still fits."],
            "Raise the model's spending_cap or the tenant's, or wait for the next period. See `llmspool usage`.",
            SHARED_LIMIT,
            moving=False,
        )
    mostly_throttled = model.throttled >= max(FEWEST_ERRORS, model.calls / 2) and (load.due or load.reasons)
    if (load.late and model.state == "rate_limit") or mostly_throttled:
        yield _rate_limit(load)
    elif load.late and model.state == "capacity":
        yield load.finding(
            "capacity",
            f"Model {model.name} is at its configured limit of {counted(limits.concurrency or 0, 'call')} at once.",
            [f"Running: {counted(load.running, 'call')}."],
            "If the provider can take more, raise the model's concurrency and restart the workers.",
            SHARED_LIMIT,
        )
    for tenant, reason in model.tenant_waits.items():
        if (capped := reason == "spending_cap") or load.late or load.reasons[reason]:
            option = "--spending-cap AMOUNT" if capped else "--model-limits JSON"
            yield load.finding(
                reason,
                f"Tenant {tenant} is at its {'spending cap' if capped else f'own limit on model {model.name}'}.",
                ["Only its tasks are held back."],
                f"If it may have more: `llmspool tenants update {tenant} {option}`.",
                SHARED_LIMIT,
                moving=not capped,
                subject=tenant,
            )


def _rate_limit(load: Load) -> Finding:
    model, limits = load.model, load.model.limits
    in_force = {"requests": limits.requests_per_minute, "tokens": limits.tokens_per_minute}
    facts = [f"Calls are paced to {limit:,} {unit} a minute." for unit, limit in in_force.items() if limit]
    if model.throttled or model.slowed_by_provider:
        return load.finding(
            "rate_limit",
            f"The provider is throttling model {model.name}.",
            [f"It answered 429 to {model.throttled:,} of the last {counted(model.calls, 'call')}.", *facts],
            "Ask the provider for a higher limit, send less, or send some tasks to another model.",
            "No: they would only push more load at a provider that already refuses it.",
        )
    return load.finding(
        "rate_limit",
        f"Model {model.name} is at its rate limit, as configured or as stated by the provider.",
        facts,
        "If the provider allows more, raise the model's requests_per_minute or tokens_per_minute.",
        SHARED_LIMIT,
    )


def _slow(load: Load) -> Iterator[Finding]:
    model = load.model
    if (now := model.latency) is None or not (load.running or load.due):
        return
    if usual := model.usual_latency:
        longer_answers = max(now.output_tokens / max(usual.output_tokens, 1), 1)
        slow = now.seconds >= max(usual.seconds * longer_answers * SLOWER_TIMES, usual.seconds + SLOWER_SECONDS)
    else:
        slow = load.late and now.seconds >= load.evidence.slow_call_seconds
    if slow:
        before = f"; they usually take {duration(usual.seconds)}" if usual else ""
        yield load.finding(
            "model_slow",
            f"Model {model.name} is answering slowly.",
            [f"Calls take {duration(now.seconds)} or more{before}.", f"Running: {counted(load.running, 'call')}."],
            "Check the provider's status, or your model server's load. Meanwhile, send new tasks to another model.",
            "Unlikely: more calls at once would push load upstream, at a model that is already struggling.",
        )


def _failing(load: Load) -> Iterator[Finding]:
    """Failures that are final show as dead letters."""
    model, failed = load.model, sum(load.model.errors.values())
    if load.reasons["retry"] and failed >= max(FEWEST_ERRORS, model.calls * MANY_ERRORS):
        yield load.finding(
            "retry",
            f"Many calls to model {model.name} fail, and are retried.",
            [
                f"{failed:,} of the last {counted(model.calls, 'call')} failed: {_tallied(Counter(model.errors))}.",
                f"To be retried: {counted(load.reasons['retry'], 'task')}. Answers: {rate(model.answers_per_second)}.",
            ],
            "Read a task's attempts for the provider's words. For timeouts, raise timeout_seconds or lower the "
            f"model's concurrency. `llmspool models pause {model.name}` saves the tasks' attempts meanwhile.",
            "No: they would only push more load at a failing provider.",
        )


def _tallied(errors: Counter[str]) -> str:
    return listed(f"{error} x{count:,}" for error, count in errors.most_common())
