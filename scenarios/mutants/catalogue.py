"""Each mutant is the reference worker without one safeguard, and the check that must notice."""

from typing import NamedTuple

from scenarios.mutants.build import Edit


class Mutant(NamedTuple):
    check: str
    edits: tuple[Edit, ...]


def mutant(check: str, *edits: Edit) -> Mutant:
    return Mutant(check, edits)


KEY = "key = operation_id if step.key_lifetime else None"
DUE = "WHERE due_at <= now() AND concat"
PERFORM = "    in_doubt = run.record(step).in_doubt\n"

# The table of transitions stands behind the claim and the fence: it stops a stale worker from
# reopening a finished run. The mutants that break those two would only crash on it.
ANY_TRANSITION = Edit("migrations/0002_saga.sql", "IF NEW.state <> OLD.state", "IF false")
CRASHES_ARE_FREE = Edit("sql/saga.sql", "tries >= %(max_attempts)s AS spent", "false AS spent")

MUTANTS = {
    "no-key": mutant("duplicate-effect", Edit("saga/steps.py", KEY, "key = None")),
    "new-key-each-attempt": mutant(
        "duplicate-effect",
        Edit("saga/steps.py", KEY, 'key = f"{operation_id}-{run.record(step).attempts}"'),
    ),
    "refund-without-key": mutant(
        "duplicate-effect",
        Edit("saga/steps.py", KEY, "key = None if run.undoing else operation_id"),
    ),
    "no-lookup": mutant(
        "duplicate-effect",
        Edit("saga/steps.py", "reference := look_up(run, step, provider)", "reference := None"),
    ),
    "no-request-deadline": mutant(
        "duplicate-effect",
        Edit("provider.py", '{"X-Deadline": str(int(deadline.timestamp()))}', "{}"),
    ),
    "no-fencing": mutant(
        "duplicate-effect",
        Edit(
            "sql/saga.sql", "AND owner = %(owner)s AND attempt = %(attempt)s AND due_at > now()", ""
        ),
        Edit("sql/saga.sql", "THEN owner END", "THEN %(owner)s END"),
        ANY_TRANSITION,
    ),
    "claim-not-atomic": mutant(
        "duplicate-effect",
        Edit(
            "sql/saga.sql",
            "-- name: claim_run",
            "-- name: find_run\nSELECT id, attempt, subject FROM runs WHERE due_at <= now();\n"
            "-- name: claim_run",
        ),
        Edit("sql/saga.sql", DUE, "WHERE id = %(run)s AND concat"),
        Edit(
            "saga/claim.py",
            'row = database.one(\n            "claim_run",',
            'due = database.one("find_run")\n'
            '        row = due and database.one("claim_run", run=due["id"],',
        ),
        Edit("saga/claim.py", 'row["attempt"] > 1', 'due["attempt"]'),
        ANY_TRANSITION,
    ),
    "no-consumer-deduplication": mutant(
        "duplicate-effect",
        Edit(
            "sql/jobs.sql",
            "ON CONFLICT DO NOTHING",
            "ON CONFLICT (key) DO UPDATE SET key = %(key)s",
        ),
    ),
    "ack-before-effect": mutant(
        "lost-effect",
        Edit(
            "sql/jobs.sql",
            "-- name: handle_job",
            "-- name: ack\nDELETE FROM outbox WHERE key = %(key)s;\n-- name: handle_job",
        ),
        Edit(
            "jobs.py",
            "self._handle(job)",
            'self._database.one("ack", key=job.key); self._handle(job)',
        ),
    ),
    "dual-write": mutant(
        "lost-effect",
        Edit("sql/orders.sql", "    FROM placed\n)", "    FROM placed WHERE false\n)"),
        Edit(
            "__main__.py",
            '    print(f"order {args.id} is',
            "    from reference_worker.stream import Job, Stream\n"
            '    payload = \'{"order_id": %d, "revision": %d}\' % (args.id, revision)\n'
            '    Stream(settings).add(Job(f"order.placed:{args.id}:1", "order.placed", payload))\n'
            '    print(f"order {args.id} is',
        ),
    ),
    "lease-never-expires": mutant(
        "lost-effect",
        Edit("sql/saga.sql", DUE, "WHERE owner IS NULL AND due_at <= now() AND concat"),
    ),
    "running-taken-for-done": mutant(
        "lost-effect",
        Edit(
            "saga/steps.py",
            PERFORM,
            '    if run.record(step).state == "running":\n'
            '        return claim.note(step, "succeeded", reference="assumed")\n' + PERFORM,
        ),
    ),
    "timeout-taken-for-failure": mutant(
        "inconsistent-state",
        Edit("provider.py", "raise Unknown(type(error).__name__)", "raise Permanent('timeout')"),
    ),
    "skipped-compensation": mutant(
        "inconsistent-state",
        Edit(
            "saga/coordinator.py",
            "                    self._retry_later(claim, step, error)\n",
            "                    if run.undoing:\n"
            '                        claim.note(step, "succeeded", reference="skipped")\n'
            "                        continue\n"
            "                    self._retry_later(claim, step, error)\n",
        ),
    ),
    "change-apart-from-checkpoint": mutant(
        "inconsistent-state",
        Edit("saga/steps.py", ", change=step.change)", ")"),
        Edit(
            "saga/steps.py",
            "    attempts = claim.run",
            "    claim.checkpoint(step.name, change=step.change)\n    attempts = claim.run",
        ),
    ),
    "no-sigterm-handler": mutant("stranded-claim", Edit("worker.py", "shutdown.listen()", "pass")),
    "sigterm-ignored": mutant(
        "slow-shutdown",
        Edit("shutdown.py", "signal.SIGTERM, self._request", "signal.SIGTERM, signal.SIG_IGN"),
    ),
    "exits-when-a-store-fails": mutant(
        "worker-exit", Edit("worker.py", "except StoreDown as error", "except () as error")
    ),
    "permanent-errors-retried": mutant(
        "retried-permanent", Edit("provider.py", "(408, 429)", "(400, 408, 429)")
    ),
    "no-backoff": mutant(
        "retry-storm", Edit("saga/coordinator.py", "backoff(claim.tries,", "backoff(1,")
    ),
    "retry-after-ignored": mutant(
        "retry-storm", Edit("saga/coordinator.py", "pause += error.retry_after", "pass")
    ),
    "no-attempt-limit": mutant(
        "unbounded-retry",
        Edit("saga/coordinator.py", "claim.tries >= settings.max_attempts", "False"),
        Edit("saga/coordinator.py", "spent + pause > settings.retry_for", "False"),
        CRASHES_ARE_FREE,
    ),
    "crashes-not-counted": mutant("unbounded-retry", CRASHES_ARE_FREE),
}
