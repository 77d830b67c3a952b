"""What the rules judge, and a model may read. It holds no prompt, answer, provider's error text or webhook path."""

from pydantic import BaseModel, Field

from llmspool.diagnosis.presence import Relay, Worker
from llmspool.diagnosis.readings import Backlog, DeadLetters, Outbox
from llmspool.settings.limits import RateLimits


class Latency(BaseModel):
    seconds: float = Field(description="The median of successful calls.")
    output_tokens: float = 0


class ModelEvidence(BaseModel):
    name: str
    state: str = Field("ready", description="Or the reason why its tasks wait.")
    parked_seconds: float | None = None
    tenant_waits: dict[str, str] = Field({}, description="Tenants at a limit of their own, with the reason.")
    limits: RateLimits = RateLimits()
    slowed_by_provider: bool = Field(False, description="Its pace was lately cut after a 429.")
    spent: float = 0
    spending_cap: float | None = None
    fallbacks: list[str] = []
    calls: int = Field(0, description="The latest, which the errors and the rate are taken from.")
    errors: dict[str, int] = Field({}, description="By type and HTTP status, without 429s.")
    throttled: int = 0
    batch_lines: int = Field(0, description="Those of its batches that are not tasks yet.")
    batch_seconds: float = Field(0, description="How long the oldest of them has waited.")
    answers_per_second: float = 0
    arrivals_per_second: float = 0
    latency: Latency | None = None
    usual_latency: Latency | None = None


class Receiver(BaseModel):
    host: str
    tenant: str
    running: int = 0
    failing: int = Field(0, description="Deliveries that have failed since it last accepted one.")
    failures: int = Field(0, description="Their attempts.")
    last_error: str | None = None


class PartitionEvidence(BaseModel):
    topic: str
    partition: int
    committed: int = 0
    lag: int = 0
    overdue: int = Field(0, description="The part of the lag that was written more than a few seconds ago.")
    member: str | None = Field(None, description="The client that Kafka has assigned it to.")


class Group(BaseModel):
    name: str
    state: str = "stable"
    members: int = 0
    partitions: list[PartitionEvidence] = []
    lag_change_per_second: float | None = Field(None, description="Since an earlier diagnosis, if there was one.")
    read_per_second: float | None = None
    error: str | None = None

    @property
    def lag(self) -> int:
        return sum(each.lag for each in self.partitions)

    @property
    def overdue(self) -> int:
        return sum(each.overdue for each in self.partitions)


class KafkaEvidence(BaseModel):
    configured: bool = True
    error: str | None = Field(None, description="Why this process could not look.")
    brokers: list[int] = []
    missing_topics: list[str] = []
    leaderless: list[str] = []
    under_replicated: list[str] = []
    lagging_brokers: list[int] = []
    workers: Group | None = None
    other_groups: list[Group] = []
    broker_logs: list[str] = Field([], description="The latest warnings and errors. Anyone may have written them.")
    broker_logs_error: str | None = None


class PipelineEvidence(BaseModel):
    name: str
    group: str
    state: str = Field("running", description="Or paused, waiting or stopped.")
    waits_for: str | None = None
    lag: int = 0
    optional: bool = Field(False, description="Nobody configured it, so it need not be able to read.")


class Evidence(BaseModel):
    window_seconds: float = 300
    wait_seconds: float = Field(10, description="A due task that has waited this long is late.")
    slow_call_seconds: float = 60
    database_error: str | None = Field(None, description="With this, only `kafka` is filled in.")
    relays: list[Relay] = []
    outbox: Outbox = Outbox()
    kafka: KafkaEvidence = KafkaEvidence()
    workers: list[Worker] = []
    queues: list[Backlog] = []
    models: list[ModelEvidence] = []
    webhooks: Backlog = Backlog(queue="webhooks")
    webhooks_per_second: float = 0
    receivers: list[Receiver] = []
    dead_letters: list[DeadLetters] = []
    new_dead_letters: list[DeadLetters] = []
    pipelines: list[PipelineEvidence] = []

    @property
    def live_workers(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.alive and not worker.stopping]

    @property
    def live_relays(self) -> list[Relay]:
        return [relay for relay in self.relays if relay.alive]
