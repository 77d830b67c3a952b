"""Creates the topics."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, NewTopic

from llmspool.kafka.clients import new_admin
from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, Settings

TIMEOUT_SECONDS = 30


def read_cluster(admin: AdminClient) -> ClusterMetadata:
    try:
        return admin.list_topics(timeout=TIMEOUT_SECONDS)
    except KafkaException as error:
        admin.poll(0)  # Logs what each broker said.
        raise SettingError(f"KAFKA_BOOTSTRAP_SERVERS: no broker answered: {error.args[0].str()}") from None


def create_topics(settings: Settings) -> list[str]:
    """Returns the topics that were missing. Those that exist are left as they are."""
    admin = new_admin(settings)
    cluster = read_cluster(admin)
    replication = settings.topic_replication or min(3, len(cluster.brokers))
    min_insync = settings.topic_min_insync_replicas or (2 if replication >= 3 else 1)
    if min_insync > replication:
        raise SettingError(f"LLMSPOOL_TOPIC_MIN_INSYNC_REPLICAS: is above the replication of {replication}")
    # Look first: without the right to create, Kafka refuses even for a topic that exists.
    missing = [
        NewTopic(topic, settings.topic_partitions, replication, config={"min.insync.replicas": str(min_insync)})
        for topic in Topics(settings).all
        if topic not in cluster.topics
    ]
    if not missing:
        return []
    for topic, created in admin.create_topics(missing, request_timeout=TIMEOUT_SECONDS).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise SettingError(f"Kafka would not create {topic}: {error.args[0].str()}") from None
    return [topic.topic for topic in missing]
