"""What the tests say to a deployment, in few words."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import time
from functools import cached_property

import httpx
import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from cli.stack.throwaway import Throwaway
from llmspool.kafka.clients import new_admin
from llmspool.kafka.offsets import GroupObserver
from llmspool.kafka.provisioning import create_topics
from tests.forking import Fork, ForkedRole


def unique(label="prompt"):
    return f"{label}-{secrets.token_hex(6)}"


def eventually(check, seconds=60):
    """Returns the first true value of `check`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value


def task_body(*script, **fields):
    body = {"prompt": unique(), **fields}
    return body | {"params": {"script": script}} if script else body


class Api(httpx.Client):
    def submit(self, *script, **fields):
        return self.expect(202, "POST", "/tasks", json=task_body(*script, **fields))

    def submit_many(self, bodies):
        chunks = [bodies[start : start + 1000] for start in range(0, len(bodies), 1000)]
        answers = [self.expect(202, "POST", "/tasks/bulk", json={"tasks": chunk}) for chunk in chunks]
        return [task for answer in answers for task in answer["tasks"]]

    def run(self, *script, **fields):
        return self.wait(self.submit(*script, **fields))

    def read(self, task):
        return self.expect(200, "GET", f"/tasks/{task['id']}")

    def wait(self, task):
        task = self.expect(200, "GET", f"/tasks/{task['id']}?wait=60")
        assert task["finished_at"], task
        return task

    def until_waiting(self, task, reason):
        return eventually(lambda: (waiting := self.read(task)["waiting"]) and waiting["reason"] == reason and waiting)

    def attempts(self, task):
        return self.expect(200, "GET", f"/tasks/{task['id']}/attempts")["data"]

    def outcomes(self, task):
        return [attempt["outcome"] for attempt in self.attempts(task)]

    def webhooks(self, task):
        return self.expect(200, "GET", f"/tasks/{task['id']}/webhooks")["data"]

    def ids(self, path="/tasks", **query):
        return [task["id"] for task in self.expect(200, "GET", path, params=query)["data"]]

    def expect(self, status, method, path, **request):
        response = self.request(method, path, **request)
        assert response.status_code == status, response.text
        return response.json() if response.content else None


class Deployment(Throwaway):
    role_type = ForkedRole
    _templates = {}  # For each PostgreSQL, a database that is migrated and empty.

    def migrate(self):
        if template := self._templates.get(self._postgres):
            self.create_database(template)
            create_topics(self.settings)
            return
        super().migrate()
        with psycopg.connect(self._postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE template_{self.name} TEMPLATE {self.name}")
        self._templates[self._postgres] = f"template_{self.name}"

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key or self.api_key}"}
        return Api(base_url=self.running("api")[0].url, headers=headers, timeout=90, trust_env=False, verify=False)

    @cached_property
    def api(self):
        return self.client()

    @cached_property
    def admin(self):
        return self.client(self.admin_key)

    def new_tenant(self, **limits):
        """A client with a key of its own."""
        name = self.admin.expect(201, "POST", "/admin/tenants", json={"name": unique("team"), **limits})["name"]
        client = self.client(self.admin.expect(201, "POST", "/admin/keys", json={"tenant": name})["key"])
        client.tenant = name
        return client

    @cached_property
    def kafka_admin(self):
        return new_admin(self.settings)

    @property
    def jobs_topic(self):
        return self.topics.task_queues[0].topic

    def close(self):
        crashed = [role.name for role in self.roles if role.returncode in (-signal.SIGSEGV, -signal.SIGABRT)]
        super().close()
        assert not crashed

    def model(self, name):
        return next(each for each in self.admin.get("/admin/models").json()["data"] if each["name"] == name)

    def count(self, table, where="true"):
        return self.sql(f"SELECT count(*) FROM {table} WHERE {where}")[0][0]

    def make_due(self):
        """Ages what waits for its time."""
        self.sql("UPDATE outbox SET due_at = now()")

    def logs(self, kind, event):
        lines = [line for role in self.roles if role.kind == kind for line in role.log_path.read_text().splitlines()]
        return [record for record in map(json.loads, lines) if record["event"] == event]

    def command(self, *arguments, stdin=None, **settings):
        if self.running("api"):
            settings.setdefault("url", self.running("api")[0].url)
        env = os.environ | self.environment(**settings)
        given, *printed = streams = [self.data_dir / unique(name) for name in ("input", "output", "errors")]
        given.write_text(stdin or "")
        fork = Fork(arguments, env, self.data_dir, streams)
        try:
            status = fork.wait(60)
        finally:
            fork.send_signal(signal.SIGKILL)
        return subprocess.CompletedProcess(arguments, status, *(path.read_text() for path in printed))

    def produce(self, topic, *values, partition=0):
        producer = Producer({"bootstrap.servers": self.settings.kafka_bootstrap_servers})
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(30) == 0

    def delete_messages(self, topic):
        """As Kafka's retention would."""
        ends = [TopicPartition(*partition, each.end) for partition, each in self.progress(topic).items()]
        for deleted in self.kafka_admin.delete_records(ends).values():
            deleted.result()

    def progress(self, *topics):
        def read():
            with contextlib.suppress(KafkaException):  # A new topic or group is not ready at once.
                return self._workers.progress(topics)

        return eventually(read)

    @cached_property
    def _workers(self):
        return GroupObserver(self.settings, self.topics.worker_group)

    def lag(self, topic):
        return sum(each.end - each.next_unread for each in self.progress(topic).values())

    def messages(self, topic):
        """All that the topic holds now."""
        ends = self.progress(topic)
        servers = self.settings.kafka_bootstrap_servers
        consumer = Consumer({"bootstrap.servers": servers, "group.id": unique(), "enable.auto.commit": False})
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in ends])
        total, messages = sum(each.end for each in ends.values()), []
        while len(messages) < total:
            messages.append(consumer.poll(30))
            assert messages[-1] and not messages[-1].error()
        consumer.close()
        return messages
