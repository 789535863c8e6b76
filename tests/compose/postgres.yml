# Debian's PostgreSQL, started from the same variables as the official image.
services:
  postgres:
    init: true
    stop_signal: SIGINT
    command:
      - sh
      - -ec
      - |
        PATH=$$(echo /usr/lib/postgresql/*/bin):$$PATH
        install -d -o postgres -m 700 $$PGDATA
        install -o postgres -m 600 $$POSTGRES_PASSWORD_FILE /tmp/password
        as_postgres="setpriv --reuid postgres --regid postgres --init-groups"
        $$as_postgres initdb --username $$POSTGRES_USER --pwfile /tmp/password
        echo "CREATE DATABASE $$POSTGRES_USER" | $$as_postgres postgres --single postgres
        echo "host all all all scram-sha-256" >$$PGDATA/pg_hba.conf
        exec $$as_postgres postgres -c listen_addresses='*'
