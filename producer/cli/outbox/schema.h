#pragma once

#include <string_view>

namespace drainq::cli {

// drainq_submit has a standard body, which is bound to its table when it is created, so a caller's
// search_path does not matter. It sends no NOTIFY, which would make the application's commits queue
// for one lock and rule out PREPARE TRANSACTION. Vacuum must truncate neither the table nor its
// TOAST table: that takes a lock for which the application would wait.
inline constexpr std::string_view outbox_schema =
    R"(-- drainq's outbox. It is safe to run this again.

DO $$
DECLARE
  is_new CONSTANT boolean := to_regclass(quote_ident(current_schema()) || '.drainq_outbox') IS NULL;
  tables regclass[];
  given record;
  revoked text := '';
BEGIN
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

  -- The rest is done once, on tables that are new or that an earlier drainq made.
  tables := '{drainq_outbox, drainq_outbox_refused, drainq_outbox_relay}';
  IF (SELECT count(*) FROM pg_class own JOIN pg_class toast ON toast.oid = own.reltoastrelid
      WHERE own.oid = ANY (tables) AND 'vacuum_truncate=off' = ANY (toast.reloptions)) = 3 THEN
    RETURN;
  END IF;
  ALTER TABLE drainq_outbox SET (toast.vacuum_truncate = off);
  ALTER TABLE drainq_outbox_refused SET (vacuum_truncate = off, toast.vacuum_truncate = off);
  ALTER TABLE drainq_outbox_relay SET (vacuum_truncate = off, toast.vacuum_truncate = off);

  -- Whoever can write to them can run any handler, so they lose the rights that default privileges
  -- give. An application may depend on those of older tables: there only the anonymous roles do.
  FOR given IN
    SELECT own.oid::regclass AS relation, string_agg(held.privilege_type, ', ') AS rights,
           CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END AS holder
    FROM pg_class own, aclexplode(relacl) held
    WHERE held.grantee <> relowner AND own.oid = ANY (tables || ARRAY[
        pg_get_serial_sequence('drainq_outbox', 'id'),
        pg_get_serial_sequence('drainq_outbox_refused', 'id')]::regclass[])
      AND (held.grantee, held.privilege_type) IN (
        SELECT usual.grantee, usual.privilege_type FROM pg_default_acl, aclexplode(defaclacl) usual
        WHERE defaclrole = relowner AND defaclobjtype = relkind
          AND defaclnamespace IN (0, relnamespace))
    GROUP BY own.oid, held.grantee
  LOOP
    CONTINUE WHEN NOT is_new AND given.holder NOT IN ('PUBLIC', 'anon', 'authenticated');
    EXECUTE format('REVOKE %s ON %s FROM %s CASCADE', given.rights, given.relation, given.holder);
    revoked := revoked || format(E'revoked %s on %s from %s\n',
                                 given.rights, given.relation, given.holder);
  END LOOP;
  IF revoked <> '' THEN
    RAISE NOTICE '%', revoked;
    PERFORM set_config('drainq.revoked', revoked, true);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION drainq_submit(queue text, payload text, options jsonb DEFAULT NULL)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO drainq_outbox (queue, payload, options) VALUES (queue, payload, options);
END;
)";

}  // namespace drainq::cli
