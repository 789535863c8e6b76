#pragma once

#include <string_view>

namespace drainq::cli {

// drainq_submit has a standard body, which is bound to its table when it is created, so a caller's
// search_path does not matter. It sends no NOTIFY, which would make the application's commits queue
// for one lock and rule out PREPARE TRANSACTION. Vacuum must truncate neither the table nor its
// TOAST table: that takes a lock for which the application would wait.
inline constexpr std::string_view outbox_schema =
    R"(-- drainq's outbox. It is safe to run this again.

-- Jobs that no relay has passed on yet.
CREATE TABLE IF NOT EXISTS drainq_outbox (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  queue text NOT NULL,
  payload text NOT NULL,
  options jsonb
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        vacuum_index_cleanup = on, vacuum_truncate = off);

-- Those that could not become jobs, and why.
CREATE TABLE IF NOT EXISTS drainq_outbox_refused (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  created_at timestamptz NOT NULL,
  refused_at timestamptz NOT NULL DEFAULT now(),
  queue text NOT NULL,
  payload text NOT NULL,
  options jsonb,
  reason text NOT NULL
);

-- One row, for the relays alone: whose turn it is, and which rows are on their way.
CREATE TABLE IF NOT EXISTS drainq_outbox_relay (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  version bigint NOT NULL DEFAULT 0,
  holder bigint NOT NULL DEFAULT 0,
  held_until timestamptz NOT NULL DEFAULT '-infinity',
  parcels text NOT NULL DEFAULT ''
);

CREATE OR REPLACE FUNCTION drainq_submit(queue text, payload text, options jsonb DEFAULT NULL)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO drainq_outbox (queue, payload, options) VALUES (queue, payload, options);
END;

-- Once, on tables that are new or that an earlier drainq made. Whoever can write to them can run
-- any handler, so they lose the rights that default privileges give. A later GRANT stays.
DO $$
DECLARE
  tables CONSTANT regclass[] := '{drainq_outbox, drainq_outbox_refused, drainq_outbox_relay}';
  given record;
BEGIN
  IF (SELECT count(*) FROM pg_class own JOIN pg_class toast ON toast.oid = own.reltoastrelid
      WHERE own.oid = ANY (tables) AND 'vacuum_truncate=off' = ANY (toast.reloptions)) = 3 THEN
    RETURN;
  END IF;
  ALTER TABLE drainq_outbox SET (toast.vacuum_truncate = off);
  ALTER TABLE drainq_outbox_refused SET (vacuum_truncate = off, toast.vacuum_truncate = off);
  ALTER TABLE drainq_outbox_relay SET (vacuum_truncate = off, toast.vacuum_truncate = off);
  FOR given IN
    SELECT own.oid::regclass AS relation, privilege_type,
           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
    FROM pg_class own
      JOIN pg_default_acl ON defaclrole = relowner AND defaclobjtype = relkind
                         AND defaclnamespace IN (0, relnamespace),
      aclexplode(defaclacl)
    WHERE grantee <> relowner AND own.oid = ANY (tables || ARRAY[
      pg_get_serial_sequence('drainq_outbox', 'id'),
      pg_get_serial_sequence('drainq_outbox_refused', 'id')]::regclass[])
  LOOP
    EXECUTE format('REVOKE %s ON %s FROM %s CASCADE',
                   given.privilege_type, given.relation, given.holder);
  END LOOP;
END $$;
)";

}  // namespace drainq::cli
