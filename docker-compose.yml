# mergeq on Kafka, Redis and PostgreSQL, on one machine.
#
#   docker compose up --detach
#   TOKEN=$(docker compose exec -T mergeq cut -d ' ' -f 1 /etc/mergeq/tokens)
#   curl -H "Authorization: Bearer $TOKEN" http://127.0.0.1:8080/v1/tables

services:
  mergeq:
    build: .
    environment:
      MERGEQ_KAFKA: kafka:9092
      MERGEQ_REDIS: redis://redis:6379
      MERGEQ_DATABASE: postgres://mergeq@postgres:5432/mergeq
      MERGEQ_TOKENS_FILE: /etc/mergeq/tokens
      PGPASSFILE: /etc/mergeq/pgpass
    ports:
      - "127.0.0.1:${MERGEQ_PORT:-8080}:8080"
    volumes:
      - secrets:/etc/mergeq:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
      interval: 5s
      timeout: 5s
      start_period: 30s
    # mergeq stays within 1 GiB. The rest is for the kernel's socket buffers and file cache.
    mem_limit: 1280m
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped

  # Makes a random admin token and database password on the first start, then exits.
  secrets:
    build: .
    entrypoint: [sh, -euc]
    command:
      - |
        cd /etc/mergeq
        umask 077
        [ -s tokens ] || mergeq token --scopes admin >tokens
        [ -s postgres-password ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >postgres-password
        echo "*:*:*:mergeq:$$(cat postgres-password)" >pgpass
    volumes:
      - secrets:/etc/mergeq
    healthcheck:
      disable: true
    network_mode: none

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      # Clients connect to the advertised address, so containers and the host each need a listener.
      KAFKA_LISTENERS: COMPOSE://:9092,HOST://:24690,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: COMPOSE://kafka:9092,HOST://127.0.0.1:24690
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: COMPOSE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports:
      - "127.0.0.1:24690:24690"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    stop_grace_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7.2
    ports:
      - "127.0.0.1:24692:6379"
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      start_period: 10s
    restart: unless-stopped

  postgres:
    image: postgres:17
    # By default, the user mergeq would create its tables in the schema mergeq, which is mergeq's own.
    # That schema stays on the path, so that SQL still finds any table that was created there.
    command: [postgres, -c, "search_path=public,mergeq"]
    environment:
      POSTGRES_USER: mergeq
      POSTGRES_PASSWORD_FILE: /etc/mergeq/postgres-password
    ports:
      - "127.0.0.1:24693:5432"
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/etc/mergeq:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      # Over TCP, because the temporary server of the first start answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mergeq]
      interval: 5s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  kafka:
  postgres:
  redis:
  secrets:
