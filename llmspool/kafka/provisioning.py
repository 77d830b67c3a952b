"""Creates the topics."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, NewTopic

from llmspool.kafka.clients import new_admin
from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, Settings

TIMEOUT_SECONDS = 30
BEST_REPLICATION = 3


def read_cluster(admin: AdminClient) -> ClusterMetadata:
    try:
        return admin.list_topics(timeout=TIMEOUT_SECONDS)
    except KafkaException as error:
        admin.poll(0)  # Logs what each broker said.
        raise SettingError(f"KAFKA_BOOTSTRAP_SERVERS: no broker answered: {error.args[0].str()}") from None


def topic_config(settings: Settings, replication: int) -> dict[str, str]:
    min_insync = settings.topic_min_insync_replicas or (2 if replication >= BEST_REPLICATION else 1)
    if min_insync > replication:
        raise SettingError(f"LLMSPOOL_TOPIC_MIN_INSYNC_REPLICAS: is above the replication of {replication}")
    return {"min.insync.replicas": str(min_insync)}


def create_topics(settings: Settings, *, sources: bool = True) -> list[str]:
    """Returns the topics that it created. Those that exist are left as they are."""
    topics = Topics(settings)
    admin = new_admin(settings)
    cluster = read_cluster(admin)
    replication = settings.topic_replication or min(BEST_REPLICATION, len(cluster.brokers))
    config = topic_config(settings, replication)
    # Look first: without the right to create, Kafka refuses even for a topic that exists.
    missing = [topic for topic in topics.all + topics.sources * sources if topic not in cluster.topics]
    if not missing:
        return []
    roomy = config | {"max.message.bytes": str(settings.max_request_bytes)}
    wanted = [
        NewTopic(topic, settings.topic_partitions, replication, config=roomy if topic in topics.sources else config)
        for topic in missing
    ]
    forbidden = []
    for topic, created in admin.create_topics(wanted, request_timeout=TIMEOUT_SECONDS).items():
        try:
            created.result()
        except KafkaException as error:
            missing.remove(topic)
            if error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS or topic in topics.optional:
                continue
            if error.args[0].code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
                forbidden.append(topic)
            else:
                raise SettingError(f"Kafka would not create {topic}: {error.args[0].str()}") from None
    if forbidden:
        raise SettingError(
            f"This Kafka user can neither see nor create {', '.join(forbidden)}. Ask Kafka's administrators for what "
            "`llmspool topics` prints, and verify it with `llmspool topics --check`. "
            "`llmspool migrate --no-topics` leaves Kafka alone."
        )
    return missing
