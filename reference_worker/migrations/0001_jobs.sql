-- A job stays here until it has been handled, so nothing depends on what Redis remembers.
CREATE TABLE outbox (
    key          text PRIMARY KEY,
    kind         text NOT NULL,
    payload      text NOT NULL,
    attempts     int NOT NULL DEFAULT 0,
    trying_since timestamptz,
    due_at       timestamptz NOT NULL DEFAULT now(),  -- when to publish it, or publish it again
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON outbox (due_at);

-- The primary key turns a job's second delivery into a no-op.
CREATE TABLE handled_jobs (
    key        text PRIMARY KEY,
    handled_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE dead_letters (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key        text NOT NULL,
    kind       text NOT NULL,
    payload    text NOT NULL,
    attempts   int NOT NULL,
    error_kind text NOT NULL,
    reason     text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    closed_at  timestamptz  -- when an operator retried or resolved it
);
