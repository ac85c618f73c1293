-- Every move that a run may make. `succeeded` and `failed` are final; `failed` means that whatever
-- happened has been undone.
CREATE TABLE transitions (source text, target text, PRIMARY KEY (source, target));
INSERT INTO transitions
SELECT source, unnest(targets::text[]) FROM (VALUES
    ('pending',       '{running, manual_review}'),
    ('running',       '{succeeded, failed, retryable, compensating, manual_review}'),
    ('retryable',     '{running, compensating, manual_review}'),
    ('compensating',  '{failed, retryable, manual_review}'),
    ('manual_review', '{retryable}')
) AS allowed (source, targets);

CREATE TABLE runs (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    flow         text NOT NULL,
    version      int NOT NULL,
    plan         text[] NOT NULL,  -- the steps of that version, by name
    subject      text NOT NULL,    -- the correlation id: for an order, its id
    input        jsonb NOT NULL,
    state        text NOT NULL DEFAULT 'pending',
    reason       text NOT NULL DEFAULT 'created',  -- for the last transition
    undoing      boolean NOT NULL DEFAULT false,
    approved     boolean NOT NULL DEFAULT false,   -- an operator has approved its compensations
    owner        text,
    due_at       timestamptz DEFAULT now(),        -- the end of the lease, or of the pause
    attempt      int NOT NULL DEFAULT 0,           -- counts claims and never falls: the fence
    tries        int NOT NULL DEFAULT 0,           -- claims since a step last succeeded
    trying_since timestamptz,
    created_at   timestamptz NOT NULL DEFAULT now(),
    updated_at   timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT owned_while_active
        CHECK ((owner IS NOT NULL) = (state IN ('running', 'compensating'))),
    CONSTRAINT never_forgotten
        CHECK ((due_at IS NULL) = (state IN ('succeeded', 'failed', 'manual_review')))
);
CREATE INDEX ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON runs (subject);

-- A compensation is a row of its own, linked to the step that it undoes.
CREATE TABLE steps (
    run_id       bigint REFERENCES runs ON DELETE CASCADE,
    name         text,
    undoes       text,
    operation_id text NOT NULL,
    state        text NOT NULL
                 CHECK (state IN ('running', 'unknown', 'retryable', 'succeeded', 'failed')),
    attempts     int NOT NULL,
    reference    text,         -- names the result; never the response itself
    error_kind   text,
    error_code   text,
    started_at   timestamptz NOT NULL DEFAULT now(),
    deadline_at  timestamptz,  -- the X-Deadline of its latest request
    finished_at  timestamptz,
    PRIMARY KEY (run_id, name),
    FOREIGN KEY (run_id, undoes) REFERENCES steps,
    CONSTRAINT success_has_reference CHECK (state <> 'succeeded' OR reference IS NOT NULL),
    CONSTRAINT failure_has_error CHECK (state <> 'failed' OR error_code IS NOT NULL)
);

CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE '%: %', TG_TABLE_NAME, TG_ARGV[0];
END $$;

CREATE TRIGGER fixed_input BEFORE UPDATE OF flow, version, plan, subject, input ON runs
FOR EACH ROW EXECUTE FUNCTION refuse_edit('a run keeps its definition and its input');

CREATE FUNCTION check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state <> OLD.state
       AND (OLD.state, NEW.state) NOT IN (SELECT source, target FROM transitions) THEN
        RAISE 'run % may not go from % to %', OLD.id, OLD.state, NEW.state;
    END IF;
    NEW.updated_at = now();
    RETURN NEW;
END $$;

CREATE TRIGGER allowed_transition BEFORE UPDATE ON runs
FOR EACH ROW EXECUTE FUNCTION check_transition();

CREATE FUNCTION check_evidence() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'succeeded' AND NOT NEW.plan <@ ARRAY(
        SELECT name FROM steps WHERE run_id = NEW.id AND state = 'succeeded'
    ) THEN
        RAISE 'run % has not succeeded: a step is unconfirmed', NEW.id;
    END IF;
    IF NEW.state = 'failed' AND EXISTS (
        SELECT name FROM steps
        WHERE run_id = NEW.id AND undoes IS NULL AND state IN ('running', 'unknown', 'succeeded')
        EXCEPT
        SELECT undoes FROM steps WHERE run_id = NEW.id AND state = 'succeeded'
    ) THEN
        RAISE 'run % has not failed cleanly: a step is in doubt or not undone', NEW.id;
    END IF;
    RETURN NULL;
END $$;

-- AFTER, so that it sees the steps which the same statement wrote.
CREATE TRIGGER final_state_has_evidence AFTER INSERT OR UPDATE ON runs
FOR EACH ROW WHEN (NEW.state IN ('succeeded', 'failed')) EXECUTE FUNCTION check_evidence();
