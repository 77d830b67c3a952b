"""Faults in Kafka."""

import time
from typing import Literal

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from cli.drill.role_faults import stop_politely
from cli.drill.scene import Fault, Scene
from llmspool.kafka.clients import new_consumer
from llmspool.kafka.offsets import GroupObserver
from llmspool.kafka.provisioning import create_topics


def kill_one_broker(scene: Scene) -> None:
    scene.chance.choice(scene.arena.kafka.brokers).kill()
    scene.pause(2, 6)
    scene.arena.kafka.start()


def kill_all_brokers(scene: Scene) -> None:
    for broker in scene.arena.kafka.brokers:
        broker.kill()
    time.sleep(scene.arena.timing.long_outage)
    scene.arena.kafka.start()


def fail_the_producer(scene: Scene) -> None:
    """With librdkafka's gapless guarantee on, one batch that a broker rejects is fatal to the producer."""
    arena = scene.arena
    fragile = arena.new_role("relay", kafka=arena.kafka_properties | {"enable.gapless.guarantee": True})
    arena.start([fragile])
    for relay in arena.roles["relay"]:
        stop_politely(scene, relay)
    _limit_message_size(scene, "1")
    probes = 0

    def producer_failed() -> bool:
        nonlocal probes
        scene.submit(f"probe-{(probes := probes + 1)}", 1)
        return "replacing the producer" in fragile.log_path.read_text()

    arena.until("the fatal producer error", producer_failed)
    _limit_message_size(scene, None)
    [task_id] = scene.submit("after", 1)
    arena.until("that relay to publish again", lambda: arena.count("tasks WHERE id = %s AND attempts > 0", task_id))
    arena.start(arena.roles["relay"])
    stop_politely(scene, fragile)


def _limit_message_size(scene: Scene, limit: str | None) -> None:
    operation = AlterConfigOpType.SET if limit else AlterConfigOpType.DELETE
    entry = ConfigEntry("max.message.bytes", limit, incremental_operation=operation)
    topic = ConfigResource("topic", scene.arena.jobs_topic, incremental_configs=[entry])
    scene.arena.kafka_admin.incremental_alter_configs([topic])[topic].result()


def recreate_the_topic(scene: Scene) -> None:
    """The workers run on, with every slot taken and more waiting, so that messages really go with it."""
    arena, gate = scene.arena, scene.prefix
    if scene.chance.random() < 0.5:  # Clients then remember later leaders than the new topic will have.
        kill_one_broker(scene)
        arena.until_replicas_are_in_sync()
    scene.submit("stuck", 600, {"gate": gate})
    scene.pause(0.5, 1)
    arena.kafka_admin.delete_topics([arena.jobs_topic])[arena.jobs_topic].result()
    scene.pause(0.5, 3)
    arena.until("the topic to be created again", lambda: create_topics(arena.spool.settings))
    scene.pause(0, 4)
    arena.scripted.open_gate(gate)


def reset_offsets(scene: Scene, to: Literal["start", "end"]) -> None:
    """Kafka allows it only while the group is empty."""
    arena = scene.arena
    settings, topics = arena.spool.settings, arena.spool.topics
    for worker in arena.roles["worker"]:
        worker.send_signal(worker.stop_signal)
    for worker in arena.roles["worker"]:
        worker.wait(45)
    skipped = scene.submit("skipped", 20)
    arena.until("the relay", lambda: not arena.count("outbox WHERE key = ANY (%s)", skipped))
    observer, operator = GroupObserver(settings, topics.worker_group), new_consumer(settings, topics.worker_group)
    progress = arena.until("the end offsets", lambda: observer.progress(topics.consumed))
    offsets = [TopicPartition(*partition, each.end if to == "end" else 0) for partition, each in progress.items()]
    arena.until("the reset", lambda: operator.commit(offsets=offsets, asynchronous=False))
    operator.close()
    for worker in arena.roles["worker"]:
        worker.start()


FAULTS = [
    Fault("kill-one-broker", kill_one_broker, seconds=lambda timing: 10),
    Fault("kill-all-brokers", kill_all_brokers, seconds=lambda timing: timing.long_outage / 2, once=True),
    Fault("fatal-producer-error", fail_the_producer, seconds=lambda timing: 8),
    Fault("recreate-topic", recreate_the_topic, seconds=lambda timing: 8),
    Fault("offsets-to-start", lambda scene: reset_offsets(scene, "start")),
    Fault("offsets-to-end", lambda scene: reset_offsets(scene, "end")),
]
