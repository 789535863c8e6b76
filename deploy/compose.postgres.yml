# PostgreSQL as the store, and a second producer. Whichever of the two starts first is the active one.
#
#   export COMPOSE_FILE=docker-compose.yml:deploy/compose.postgres.yml
#   docker compose up --build --detach --scale consumer=3

x-drainq: &drainq
  image: ${DRAINQ_IMAGE:-drainq:local}
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Without the settings above, which `producer` has already: Compose refuses a repeated list item.
x-producer: &producer
  command: [drainq, serve]
  environment:
    DRAINQ_STORE: postgresql://drainq@postgres/drainq
    PGPASSFILE: /keys/database/pgpass
    DRAINQ_LISTEN: 0.0.0.0:7750
    DRAINQ_CREDENTIALS: /keys/producer/producer.key
    DRAINQ_HTTP: 0.0.0.0:8080
    DRAINQ_HTTP_TOKEN_FILE: /keys/producer/token
    # For `docker compose exec producer drainq ...`, which must find the active one.
    DRAINQ_CONNECT: &producers producer:7750,producer-b:7750
  volumes:
    - producer-key:/keys/producer:ro
    - database-password:/keys/database:ro
  depends_on:
    keys:
      condition: service_completed_successfully
    postgres:
      condition: service_healthy
  healthcheck:
    test: [CMD, drainq, status, --connect, "127.0.0.1:7750", --connect-timeout, 2s]
    interval: 2s
    timeout: 5s
    retries: 5
    start_period: 30s
  restart: unless-stopped
  stop_grace_period: 15s

services:
  # Makes the database's password on the first start.
  password:
    <<: *drainq
    network_mode: none
    working_dir: /keys/database
    command:
      - sh
      - -ec
      - |
        umask 077
        test -s password || head -c 24 /dev/urandom | basenc --base16 >password
        test -s pgpass || sed 's/^/*:*:*:drainq:/' password >pgpass
    volumes:
      - database-password:/keys/database
    depends_on:
      keys:
        condition: service_completed_successfully

  postgres:
    image: ${DRAINQ_POSTGRES_IMAGE:-postgres:15}
    environment:
      # From version 18 the image has another default, and then refuses this volume.
      PGDATA: /var/lib/postgresql/data
      POSTGRES_USER: drainq
      POSTGRES_PASSWORD_FILE: /keys/database/password
    volumes:
      - database:/var/lib/postgresql/data
      - database-password:/keys/database:ro
    depends_on:
      password:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, drainq]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  producer: *producer

  producer-b:
    <<: [*drainq, *producer]
    ports:
      - 127.0.0.1:${DRAINQ_DASHBOARD_PORT_B:-8081}:8080

  consumer:
    environment:
      DRAINQ_CONNECT: *producers
    depends_on:
      producer-b:
        condition: service_started

volumes:
  database:
  database-password:
