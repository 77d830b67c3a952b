# llmspool on one host. Put the required values in .env first: docs/running-locally.md shows how.
name: llmspool

x-llmspool: &llmspool
  build: .
  env_file:
    - path: .env # any other setting
      required: false
  environment:
    LLMSPOOL_DATABASE_URL: postgresql://llmspool:${POSTGRES_PASSWORD:?set it in .env}@postgres/llmspool
    LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
    LLMSPOOL_API_KEY: ${LLMSPOOL_API_KEY:?set it in .env}
    LLMSPOOL_ADMIN_KEY: ${LLMSPOOL_ADMIN_KEY:?set it in .env}
    LLMSPOOL_WEBHOOK_SECRET: ${LLMSPOOL_WEBHOOK_SECRET:?set it in .env}
    MODEL_BASE_URL: ${MODEL_BASE_URL:?set it in .env}
    MODEL_NAME: ${MODEL_NAME:?set it in .env}
    MODEL_API_KEY:
  extra_hosts:
    - host.docker.internal:host-gateway # for a model served by the host

x-role: &role
  <<: *llmspool
  restart: unless-stopped
  stop_grace_period: 45s # a worker drains for 25 s, then hands back what is left
  depends_on:
    migrate:
      condition: service_completed_successfully

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=300, -c, shared_buffers=256MB, -c, max_wal_size=2GB]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: llmspool
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *healthcheck
      # Over TCP, because the image's temporary first-run server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=llmspool]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:9092,HOST://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:9092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:19092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *healthcheck
      # The port opens once the broker serves; Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/9092"]

  migrate:
    <<: *llmspool
    command: [migrate]
    depends_on:
      postgres:
        condition: service_healthy
      kafka:
        condition: service_healthy

  api:
    <<: *role
    command: [api, --host, 0.0.0.0]
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  relay:
    <<: *role
    command: [relay, --host, 0.0.0.0]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]

  worker:
    <<: *role
    command: [worker, --host, 0.0.0.0]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8002/readyz')"]

volumes:
  postgres:
  kafka:
