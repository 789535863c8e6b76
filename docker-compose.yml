# docker compose up --build --detach --scale consumer=3
# docker compose exec producer drainq submit demo hello --wait
#
# docs/deploying.md has the rest.

x-drainq: &drainq
  image: ${DRAINQ_IMAGE:-drainq:local}
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Makes the keys and the HTTP token on the first start, and hands each service its own.
  keys:
    <<: *drainq
    # Built once, by the service that starts first.
    build:
      context: .
      args:
        BASE_IMAGE: ${DRAINQ_BASE_IMAGE:-debian:12-slim}
    network_mode: none
    working_dir: /keys/all
    command:
      - sh
      - -ec
      - |
        umask 077
        test -e producer.key || drainq keygen .
        test -s token || head -c 24 /dev/urandom | basenc --base16 >token
        cp --update producer.key token ../producer/
        test ! -e access.list || cp --update access.list ../producer/
        cp --update consumer.key ../consumer/
    volumes:
      - keys:/keys/all
      - producer-key:/keys/producer
      - consumer-key:/keys/consumer

  producer:
    <<: *drainq
    command: [drainq, serve]
    environment:
      DRAINQ_LISTEN: 0.0.0.0:7750
      DRAINQ_CREDENTIALS: /keys/producer/producer.key
      DRAINQ_HTTP: 0.0.0.0:8080
      # Handlers can reach this port too. Without a token they could submit and cancel jobs.
      DRAINQ_HTTP_TOKEN_FILE: /keys/producer/token
    ports:
      - 127.0.0.1:${DRAINQ_DASHBOARD_PORT:-8080}:8080
    volumes:
      - data:/var/lib/drainq
      - producer-key:/keys/producer:ro
    depends_on:
      keys:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, drainq, status, --connect, "127.0.0.1:7750", --connect-timeout, 2s]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 30s
    restart: unless-stopped
    stop_grace_period: 15s

  consumer:
    <<: *drainq
    command: [drainq-consumer, demo, --, sha256sum]
    environment:
      DRAINQ_CONNECT: producer:7750
      DRAINQ_CREDENTIALS: /keys/consumer/consumer.key
      DRAINQ_GRACE: 25s
      # A label for the code. scripts/roll lets a new one prove itself on a few jobs first.
      DRAINQ_RELEASE: ${DRAINQ_RELEASE:-}
    volumes:
      - consumer-key:/keys/consumer:ro
    # Also makes `down` stop the consumers first, while their results can still be stored.
    depends_on:
      producer:
        condition: service_started
    healthcheck:
      test: [CMD, drainq-consumer, --health]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 30s
    restart: unless-stopped
    # DRAINQ_GRACE, the 4 s that may follow it, and a margin. Raise the two together.
    stop_grace_period: 35s

volumes:
  data:
  keys:
  producer-key:
  consumer-key:
