-- name: lock_migrations
-- Two deploys may migrate at once. The second waits here, then finds nothing to do.
SELECT pg_advisory_xact_lock(hashtext('reference_worker.migrate'));

-- name: create_migrations
CREATE TABLE IF NOT EXISTS migrations (
    name       text PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: applied_migrations
SELECT name FROM migrations;

-- name: record_migration
INSERT INTO migrations (name) VALUES (%(name)s);
