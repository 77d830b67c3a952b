"""What each process counts. A label holds a configured name or a word from a list here, and never a user's text."""

from collections.abc import Sequence
from itertools import product

from llmspool.kafka.topics import Topics
from llmspool.settings import Settings
from llmspool.telemetry.instruments import Counter, Histogram, Labels

OTHER = "other"
CALL_ERRORS = (
    "invalid_request",
    "context_length",
    "content_filtered",
    "invalid_output",
    "timeout",
    "provider_error",
    "internal_error",
    OTHER,
)
TASK_ERRORS = (*CALL_ERRORS, "deadline_exceeded", "model_not_allowed", "worker_lost")
WEBHOOK_ERRORS = ("receiver_error", "connection_error", "timeout", "address_refused", "internal_error", OTHER)
RETRY_CAUSES = ("failure", "throttle", "outage", "handed_back", "lost")
_USUAL_STATUSES = (200, 202, 400, 401, 403, 404, 409, 413, 422, 429, 500, 503)
_CALL_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
_WAIT_BOUNDS = (0.025, *_CALL_BOUNDS, 1800, 3600, 4 * 3600, 24 * 3600)

TASKS_ACCEPTED = Counter("tasks_accepted", "New tasks, from every way in.", "lane", "model")
TASKS_ENDED = Counter("tasks_ended", "Runs of tasks that ended.", "lane", "model", "status", "error_type")
MODEL_CALLS = Counter("model_calls", "Attempts, by the model called.", "model", "outcome", "error_type")
POSSIBLY_BILLED = Counter("possibly_billed_calls", "Calls that may have been billed without an answer.", "model")
RETRIES = Counter("retries", "Jobs queued again after a call.", "queue", "cause")
BILLED_REPEATS = Counter("possibly_billed_repeats", "Retries after a call that may have been billed.", "queue")
TOKENS = Counter("tokens", "Tokens that providers stated for tasks' calls.", "model", "type")
COST = Counter("cost", "What those tokens cost, in LLMSPOOL_CURRENCY.", "model")
WEBHOOKS_ENDED = Counter("webhooks_ended", "Webhooks delivered or given up on.", "status")
WEBHOOK_ATTEMPTS = Counter("webhook_attempts", "Calls to webhook receivers.", "outcome", "error_type")
DEAD_LETTERS = Counter("dead_letters", "New dead letters, counted as their messages are published.")
PUBLISHED = Counter("messages_published", "Outbox rows that Kafka acknowledged.", "topic")
REFUSED = Counter("messages_refused", "Tries at publishing an outbox row that failed.", "topic")
LOST_MESSAGES = Counter("messages_lost", "Queued jobs whose message was gone, and was published again.", "queue")
RESPONSES = Counter("http_responses", "The API's responses, except to probes and scrapes.", "status")
STEP_FAILURES = Counter("step_failures", "Steps of background loops that raised.", "cause")

WAIT = Histogram("wait_seconds", "From when a job was due until a worker claimed it.", "queue", bounds=_WAIT_BOUNDS)
CALL_SECONDS = Histogram("model_call_seconds", "How long calls to models took.", "model", bounds=_CALL_BOUNDS)
WEBHOOK_SECONDS = Histogram("webhook_call_seconds", "How long calls to receivers took.", bounds=_CALL_BOUNDS[:10])

KEPT = [each for each in list(globals().values()) if isinstance(each, Counter | Histogram)]


def error_label(error_type: str | None, known: Sequence[str]) -> str:
    return "" if error_type is None else error_type if error_type in known else OTHER


def start_at_zero(role: str, settings: Settings, topics: Topics) -> None:
    """Any role can end a task or record a call: the API by a cancel, the relay by a deadline or a lost lease."""
    models = [(name,) for name in settings.models]
    pairs = list(product(settings.lanes, settings.models))
    queues = [(queue.name,) for queue in topics.queues]
    calls = ("succeeded", "lost", "handed_back", "aborted")
    TASKS_ACCEPTED.start_at_zero(pairs)
    TASKS_ENDED.start_at_zero(a + b for a, b in product(pairs, _results(("succeeded", "cancelled"), TASK_ERRORS)))
    MODEL_CALLS.start_at_zero(a + b for a, b in product(models, _results(calls, CALL_ERRORS)))
    POSSIBLY_BILLED.start_at_zero(models)
    RETRIES.start_at_zero(product(topics.by_name, RETRY_CAUSES))
    BILLED_REPEATS.start_at_zero((queue.name,) for queue in topics.task_queues)
    WEBHOOKS_ENDED.start_at_zero(product(("succeeded", "failed", "cancelled")))
    WEBHOOK_ATTEMPTS.start_at_zero(_results(calls, WEBHOOK_ERRORS))
    STEP_FAILURES.start_at_zero(product(("postgresql", "kafka", OTHER)))
    match role:
        case "api":
            RESPONSES.start_at_zero((str(status),) for status in _USUAL_STATUSES)
        case "relay":
            DEAD_LETTERS.start_at_zero([()])
            LOST_MESSAGES.start_at_zero(queues)
            for counter in (PUBLISHED, REFUSED):
                counter.start_at_zero(product((*topics.all, OTHER)))
        case "worker":
            TOKENS.start_at_zero(product(settings.models, ("input", "output")))
            COST.start_at_zero(models)
            WAIT.start_at_zero(queues)
            CALL_SECONDS.start_at_zero(models)
            WEBHOOK_SECONDS.start_at_zero([()])


def _results(without_error: Sequence[str], errors: Sequence[str]) -> list[Labels]:
    return [*product(without_error, [""]), *product(["failed"], errors)]
