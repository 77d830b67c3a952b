# Lays three Kafka brokers over compose.yaml. From the top of the checkout:
#   docker compose -f compose.yaml -f deploy/compose.three-brokers.yaml up --build --detach --wait
name: llmspool-three-brokers # Volumes of its own: a one-broker cluster's data cannot be reused.

x-cluster: &cluster
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 3
  KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 3
  KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 2
  KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 3
  KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 2

x-brokers: &brokers
  LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS: kafka:9092,kafka-2:9092,kafka-3:9092
  LLMSPOOL_TOPIC_REPLICATION: 3

services:
  kafka:
    environment: *cluster

  kafka-2:
    extends: { file: compose.yaml, service: kafka }
    environment:
      <<: *cluster
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka-2:9092,HOST://127.0.0.1:${KAFKA_2_PORT:-9094}
    ports: !override
      - 127.0.0.1:${KAFKA_2_PORT:-9094}:19092
    volumes:
      - kafka-2:/var/lib/kafka/data

  kafka-3:
    extends: { file: compose.yaml, service: kafka }
    environment:
      <<: *cluster
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka-3:9092,HOST://127.0.0.1:${KAFKA_3_PORT:-9095}
    ports: !override
      - 127.0.0.1:${KAFKA_3_PORT:-9095}:19092
    volumes:
      - kafka-3:/var/lib/kafka/data

  migrate:
    environment: *brokers
    depends_on:
      kafka-2: { condition: service_healthy }
      kafka-3: { condition: service_healthy }

  api:
    environment: *brokers

  relay:
    environment: *brokers

  worker:
    environment: *brokers

volumes:
  kafka-2:
  kafka-3:
