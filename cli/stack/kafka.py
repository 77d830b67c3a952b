"""A private Kafka cluster, each node both broker and controller."""

import secrets
import shutil
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from cli.stack.java import java, kafka_classpath
from cli.stack.ports import HOST, is_listening, kept_port
from cli.stack.private_files import kept_secret
from cli.stack.process import Process

JAVA_OPTIONS = [
    "-Xmx512m",
    # On a few cores these two halve the broker's CPU per message.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",  # Its sampler wakes twenty times a second.
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
]


class Kafka:
    """Node N keeps its files in `data_dir/kafka-N`."""

    def __init__(self, data_dir: Path, nodes: int = 1) -> None:
        self._data_dir = data_dir.absolute()
        self._nodes = range(1, nodes + 1)
        self._ports = {node: kept_port(self._data_dir, f"kafka-{node}") for node in self._nodes}
        self._controller_ports = {node: kept_port(self._data_dir, f"kafka-{node}-controller") for node in self._nodes}
        self.brokers = [self._process(node) for node in self._nodes]

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{HOST}:{port}" for port in self._ports.values())

    def start(self) -> None:
        """Starts the nodes that are not running, and returns when all are in the cluster."""
        jvm = [str(java()), *JAVA_OPTIONS, "-cp", kafka_classpath()]
        for node, broker in zip(self._nodes, self.brokers, strict=True):
            if not broker.running:
                self._prepare(node, jvm)
                broker.command = [*jvm, "kafka.Kafka", "node.properties"]
                broker.start()
        for node, broker in zip(self._nodes, self.brokers, strict=True):
            broker.wait_until(partial(self._sees_every_node, self._ports[node]))

    def stop(self) -> None:
        # Together: the last node of several would wait for a quorum that has left.
        for broker in self.brokers:
            if broker.running:
                broker.send_signal(broker.stop_signal)
        for broker in self.brokers:
            broker.stop(timeout=10)

    def _folder(self, node: int) -> Path:
        return self._data_dir / f"kafka-{node}"

    def _process(self, node: int, *command: str) -> Process:
        return Process(f"kafka-{node}", command, self._data_dir, cwd=self._folder(node))

    def _prepare(self, node: int, jvm: list[str]) -> None:
        folder = self._folder(node)
        folder.mkdir(mode=0o700, exist_ok=True)
        lines = [f"{name}={value}\n" for name, value in self._properties(node).items()]
        (folder / "node.properties").write_text("".join(lines))
        formatted = folder / "formatted"
        if not formatted.exists():
            shutil.rmtree(folder / "data", ignore_errors=True)  # what an interrupted format left
            cluster_id = kept_secret(self._data_dir / "secrets" / "kafka-cluster-id", secrets.token_urlsafe(16))
            arguments = ["format", f"--cluster-id={cluster_id}", "--config=node.properties"]
            self._process(node, *jvm, "kafka.tools.StorageTool", *arguments).run()
            formatted.touch()

    def _properties(self, node: int) -> dict[str, str | int]:
        replicas = min(len(self._nodes), 3)
        in_sync = replicas // 2 + 1
        listener = f"PLAINTEXT://{HOST}:{self._ports[node]}"
        voters = [f"{voter}@{HOST}:{port}" for voter, port in self._controller_ports.items()]
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": "data",  # relative, so that no path needs escaping
            "listeners": f"{listener},CONTROLLER://{HOST}:{self._controller_ports[node]}",
            "advertised.listeners": listener,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 4,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            "group.initial.rebalance.delay.ms": 0,
            # A killed node cannot rejoin until its old session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 1000,
            "metadata.max.idle.interval.ms": 0,  # Or an idle controller writes an empty record twice a second.
        }

    def _sees_every_node(self, port: int) -> bool:
        if not is_listening(port):
            return False
        admin = AdminClient({"bootstrap.servers": f"{HOST}:{port}", "log_level": 0})
        try:
            return len(admin.list_topics(timeout=2).brokers) == len(self._nodes)
        except KafkaException:
            return False
