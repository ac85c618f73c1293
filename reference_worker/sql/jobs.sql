-- name: take_due_job
-- Count an attempt and schedule the next one before the job is published, so that a job which
-- kills its worker runs out of attempts like any other. `pauses` has one entry for each attempt.
WITH due AS (
    SELECT key, kind, payload,
           attempts >= cardinality(%(pauses)s::float8[])
               OR (attempts > 0 AND now() > trying_since + make_interval(secs => %(retry_for)s))
               AS spent
    FROM outbox
    WHERE due_at <= now()
    ORDER BY due_at
    LIMIT 1
    FOR UPDATE SKIP LOCKED
), counted AS (
    UPDATE outbox
    SET attempts = attempts + 1,
        trying_since = coalesce(trying_since, now()),
        due_at = now() + make_interval(secs => (%(pauses)s::float8[])[attempts + 1])
    WHERE key IN (SELECT key FROM due WHERE NOT spent)
), removed AS (
    DELETE FROM outbox WHERE key IN (SELECT key FROM due WHERE spent) RETURNING *
), buried AS (
    INSERT INTO dead_letters (key, kind, payload, attempts, error_kind, reason)
    SELECT key, kind, payload, attempts, 'transient', 'retries_exhausted' FROM removed
)
SELECT * FROM due;

-- name: handle_job
-- The record, the acknowledgement and the handler's change commit together. The change selects
-- from `first_time`, which is empty when this key was handled before.
WITH first_time AS (
    INSERT INTO handled_jobs (key) VALUES (%(key)s)
    ON CONFLICT DO NOTHING
    RETURNING key
), acknowledged AS (
    DELETE FROM outbox WHERE key = %(key)s
) /* change */
SELECT key FROM first_time;

-- name: bury_job
WITH removed AS (
    DELETE FROM outbox WHERE key = %(key)s RETURNING attempts
)
INSERT INTO dead_letters (key, kind, payload, attempts, error_kind, reason)
VALUES (%(key)s, %(kind)s, %(payload)s, coalesce((SELECT attempts FROM removed), 1),
        'permanent', %(reason)s);

-- name: hand_back_job
UPDATE outbox SET due_at = now() WHERE key = %(key)s;
