"""A deployment made for one test, benchmark or drill: its own database, topics, keys and roles."""

import json
import os
import secrets
import threading
from pathlib import Path
from typing import Any, Literal

import httpx
import psycopg
from confluent_kafka import ConsumerGroupState

from cli.scripted.process import Scripted
from cli.stack.kafka import Kafka
from cli.stack.postgres import Postgres
from cli.stack.roles import Role
from llmspool.db.migrate import migrate_database
from llmspool.kafka.clients import new_admin
from llmspool.kafka.provisioning import create_topics
from llmspool.kafka.topics import Topics
from llmspool.settings import Settings
from llmspool.settings.fields import UNPREFIXED
from llmspool.tenants.secrets import new_webhook_secret

Kind = Literal["api", "relay", "worker"]
KINDS: tuple[Kind, ...] = ("api", "relay", "worker")
_ALSO_READ = (*UNPREFIXED, "http_proxy", "https_proxy", "no_proxy")


class Throwaway:
    """It takes no setting from the user's environment or `.env`, so it cannot reach a real deployment."""

    role_type = Role

    def __init__(
        self, data_dir: Path, postgres: Postgres, kafka: Kafka, scripted: Scripted, /, **settings: Any
    ) -> None:
        self.name = f"t{secrets.token_hex(4)}"
        self.data_dir = data_dir / self.name
        self.data_dir.mkdir()
        self._postgres = postgres
        self.database_url = f"{postgres.url.rpartition('/')[0]}/{self.name}"
        self.api_key = settings.get("api_key") or secrets.token_hex(16)
        self.admin_key = settings.get("admin_key") or secrets.token_hex(16)
        self.webhook_secret = new_webhook_secret()
        self._given = {
            "database_url": self.database_url,
            "kafka_bootstrap_servers": kafka.bootstrap_servers,
            "topic_prefix": self.name,
            "model_base_url": scripted.base_url,
            "model_name": "scripted",
            "api_key": self.api_key,
            "admin_key": self.admin_key,
            "webhook_secret": self.webhook_secret,
            "webhook_allow": "127.0.0.1",
        } | settings
        self.settings = Settings(**{name: value for name, value in self._given.items() if value is not None})
        self.topics = Topics(self.settings)
        self.roles: list[Role] = []
        self._connection: psycopg.Connection[Any] | None = None
        self._one_statement = threading.Lock()

    def create_database(self, template: str = "template1") -> None:
        with psycopg.connect(self._postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.name} TEMPLATE {template}")

    def migrate(self) -> None:
        self.create_database()
        migrate_database(self.settings)
        create_topics(self.settings)

    def environment(self, **overrides: Any) -> dict[str, str]:
        """To lay over the inherited one. An empty variable counts as unset."""
        inherited = [
            name for name in os.environ if name.upper().startswith(("LLMSPOOL_", "OTEL_")) or name.lower() in _ALSO_READ
        ]
        return dict.fromkeys(inherited, "") | {
            f"LLMSPOOL_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in (self._given | overrides).items()
            if value is not None
        }

    def add_role(self, kind: Kind, **overrides: Any) -> Role:
        """Not yet started."""
        self.roles.append(self.role_type(kind, self.data_dir, self.environment(**overrides), cwd=self.data_dir))
        return self.roles[-1]

    def start(self, *kinds: Kind, **overrides: Any) -> list[Role]:
        roles = [self.add_role(kind, **overrides) for kind in kinds]
        for role in roles:
            role.start()
        for role in roles:
            role.wait_ready()
        return roles

    def until_workers_share(self) -> None:
        """A worker is ready once it has joined, which is before the others have heard of it."""
        admin, group = new_admin(self.settings), self.topics.worker_group

        def settled() -> bool:
            described = admin.describe_consumer_groups([group])[group].result()
            return described.state == ConsumerGroupState.STABLE and len(described.members) == len(
                self.running("worker")
            )

        self.running("worker")[-1].wait_until(settled)

    def running(self, kind: Kind) -> list[Role]:
        return [role for role in self.roles if role.kind == kind and role.running]

    def client(self, key: str | None = None) -> httpx.Client:
        headers = {"authorization": f"Bearer {key or self.api_key}"}
        return httpx.Client(base_url=self.running("api")[0].url, headers=headers, timeout=90, trust_env=False)

    def sql(self, statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Keeps its connection, since callers poll; one that the server has dropped is replaced."""
        with self._one_statement:
            try:
                self._connection = self._connection and self._connection.execute("").connection
            except psycopg.OperationalError:
                self._connection = None
            self._connection = self._connection or psycopg.connect(
                self.database_url, autocommit=True, prepare_threshold=None, options="-c search_path=llmspool"
            )
            cursor = self._connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def close(self) -> None:
        for role in self.roles:
            role.kill()
        if self._connection:
            self._connection.close()
