-- People reach the data only through these roles, each of which includes the one before it:
--   saga_viewer      reads runs, steps, dead letters and the audit log, but no payload
--   saga_operator    retries, queries and escalates
--   saga_supervisor  compensates, resolves and purges
-- No role can write a table. Each action is a function that writes its own audit entry, so that
-- neither the entry nor the rules can be skipped by going round the console.

CREATE TABLE audit_log (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    who    text NOT NULL DEFAULT session_user,
    action text NOT NULL,
    target text NOT NULL,  -- no foreign key: an entry outlives the run that it is about
    detail text NOT NULL DEFAULT '',
    why    text NOT NULL CONSTRAINT a_reason_is_required CHECK (why ~ '\S')
);
CREATE INDEX ON audit_log (target);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_log
FOR EACH STATEMENT EXECUTE FUNCTION refuse_edit('entries are never changed or removed');

-- `seen` is the run's `updated_at` when the operator looked. A decision about a run that has moved
-- since then is refused.
CREATE FUNCTION begin_action(run bigint, seen timestamptz, action text, why text, detail text = '')
RETURNS runs LANGUAGE plpgsql AS $$
DECLARE
    locked runs;
BEGIN
    SELECT * INTO locked FROM runs WHERE id = run AND updated_at = seen FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'run % has changed since it was read: look again', run;
    END IF;
    IF (locked.state = 'manual_review') = (action = 'escalate') THEN
        RAISE 'run % is %, which does not allow %', run, locked.state, action;
    END IF;
    INSERT INTO audit_log (action, target, detail, why) VALUES (action, 'run ' || run, detail, why);
    RETURN locked;
END $$;

-- A worker takes the run again, and applies its usual rules to a step in doubt.
CREATE FUNCTION retry_run(run bigint, seen timestamptz, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT begin_action(run, seen, 'retry', why);
    UPDATE runs
    SET state = 'retryable', reason = 'retried by ' || session_user,
        due_at = now(), tries = 0, trying_since = NULL
    WHERE id = run;
$$;

CREATE FUNCTION query_run(run bigint, seen timestamptz, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT begin_action(run, seen, 'query', why);
$$;

-- Clearing the owner fences out the worker, if one holds the run.
CREATE FUNCTION escalate_run(run bigint, seen timestamptz, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT begin_action(run, seen, 'escalate', why);
    UPDATE runs
    SET state = 'manual_review', reason = 'escalated by ' || session_user,
        owner = NULL, due_at = NULL
    WHERE id = run;
$$;

-- This is also the approval for which a compensation may be waiting.
CREATE FUNCTION compensate_run(run bigint, seen timestamptz, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT begin_action(run, seen, 'compensate', why);
    UPDATE runs
    SET state = 'retryable', reason = 'compensation ordered by ' || session_user,
        undoing = true, approved = true, due_at = now(), tries = 0, trying_since = NULL
    WHERE id = run;
$$;

-- Record what a person found out: the reference of the step's effect, or null if it had none.
CREATE FUNCTION resolve_run(run bigint, seen timestamptz, why text, step text, effect text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM begin_action(run, seen, 'resolve', why, step || ': ' || coalesce(effect, 'no effect'));
    UPDATE steps
    SET state = CASE WHEN effect IS NULL THEN 'retryable' ELSE 'succeeded' END,
        reference = effect,
        finished_at = CASE WHEN effect IS NOT NULL THEN now() END
    WHERE run_id = run AND name = step AND state <> 'succeeded';
    IF NOT FOUND THEN
        RAISE 'run % has no open step %', run, step;
    END IF;
    UPDATE runs SET reason = step || ' was resolved by ' || session_user WHERE id = run;
END $$;

CREATE FUNCTION close_dead_letter(letter bigint, action text, why text)
RETURNS dead_letters LANGUAGE plpgsql AS $$
DECLARE
    closed dead_letters;
BEGIN
    UPDATE dead_letters SET closed_at = now() WHERE id = letter AND closed_at IS NULL
    RETURNING * INTO closed;
    IF NOT FOUND THEN
        RAISE 'there is no open dead letter %', letter;
    END IF;
    INSERT INTO audit_log (action, target, why) VALUES (action, 'letter ' || letter, why);
    RETURN closed;
END $$;

-- Always safe: the job keeps its key, so it is a no-op if it was handled after all.
CREATE FUNCTION retry_letter(letter bigint, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    INSERT INTO outbox (key, kind, payload)
    SELECT key, kind, payload FROM close_dead_letter(letter, 'retry', why)
    ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION resolve_letter(letter bigint, why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT close_dead_letter(letter, 'resolve', why);
$$;

-- `handled_jobs` is kept: without its key, a late copy of a job would start a second run.
CREATE FUNCTION purge_finished(days int, why text)
RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    WITH old_runs AS (
        DELETE FROM runs
        WHERE state IN ('succeeded', 'failed') AND updated_at < now() - make_interval(days => days)
        RETURNING id
    ), old_letters AS (
        DELETE FROM dead_letters WHERE closed_at < now() - make_interval(days => days) RETURNING id
    )
    INSERT INTO audit_log (action, target, detail, why)
    SELECT 'purge', format('older than %s days', days),
           format('runs: %s, dead letters: %s',
                  (SELECT count(*) FROM old_runs), (SELECT count(*) FROM old_letters)),
           why
    RETURNING detail;
$$;

-- Roles belong to the cluster, so another database may have made them already.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{saga_viewer, saga_operator, saga_supervisor}'::text[] LOOP
        IF to_regrole(name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I', name);
        END IF;
    END LOOP;
END $$;
GRANT saga_viewer TO saga_operator;
GRANT saga_operator TO saga_supervisor;

GRANT SELECT ON steps, audit_log TO saga_viewer;
GRANT SELECT (id, flow, version, subject, state, reason, undoing, approved, owner, due_at, attempt,
              created_at, updated_at) ON runs TO saga_viewer;
GRANT SELECT (id, key, kind, attempts, error_kind, reason, created_at, closed_at)
    ON dead_letters TO saga_viewer;

REVOKE EXECUTE ON FUNCTION
    begin_action, close_dead_letter, retry_run, query_run, escalate_run, retry_letter,
    compensate_run, resolve_run, resolve_letter, purge_finished
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION retry_run, query_run, escalate_run, retry_letter TO saga_operator;
GRANT EXECUTE ON FUNCTION compensate_run, resolve_run, resolve_letter, purge_finished
    TO saga_supervisor;
