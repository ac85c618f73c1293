"""The harness's own look at the stores: `state`, invariants, and traces of each job."""

import re
from collections.abc import Mapping, Sequence

from crashsweep.analysis.baseline.masks import mask
from crashsweep.analysis.baseline.values import cells
from crashsweep.lane import commands
from crashsweep.lane.sandbox import Sandbox
from crashsweep.model.baseline import Trace
from crashsweep.model.errors import UsageError
from crashsweep.model.history import Job, Moment, Observation, Place, Record
from crashsweep.model.secrets import hide_known, redact
from crashsweep.model.target import BY_COMMAND, Query, Rows, fill
from crashsweep.stores.base import Stored

# What may go into a query without changing its meaning, quoted or not.
_INERT = re.compile(r"(?:[\w.:@+/=]|-(?!-))*")
_OF_THE_SANDBOX = re.compile(r"scratch|\w+_(url|host|port)")
MAX_VIOLATIONS = 5


def traces(sandbox: Sandbox, jobs: Sequence[Job]) -> tuple[Trace, ...]:
    ids = [id_ for job in jobs for id_ in job.ids]
    with sandbox.clock.flowing():
        found = [
            (store, mask(hide_known(place)), mask(text[:2000]))
            for store, server in sandbox.servers.items()
            for place, text in server.traces(ids, sandbox.start[store])
        ]
    return tuple(sorted(found))


def contents(sandbox: Sandbox) -> dict[str, Place]:
    """Each table and key that is no longer as `setup` left it. Effects are judged apart."""
    found = {}
    for store, server in sandbox.servers.items():
        start = sandbox.start[store]
        with sandbox.clock.flowing():
            now = server.contents(start)
        for name, known in {**start, **now}.items():
            old, new = start.get(name), now.get(name)
            if (store, name) in sandbox.stored_effects:
                continue
            if not (old and new and old.rows == new.rows and new.whole == old.whole):
                found[hide_known(f"{store} {name}")] = Place(
                    name=hide_known(name),
                    rows=_records(new) if new else [],
                    before=_records(old) if old else None,
                    serial=list(known.serial),
                    fleeting=known.fleeting,
                    whole=known.whole,
                )
    return found


def _records(stored: Stored) -> list[Record]:
    return [{hide_known(k): redact(v) for k, v in cells(row).items()} for row in stored.rows]


def escalated(sandbox: Sandbox, job: Job) -> bool:
    query = sandbox.target.escalated
    return bool(query and _ask(sandbox, "escalated", query, job, {}))


def observation(
    sandbox: Sandbox, jobs: Sequence[Job], moment: Moment, env: Mapping[str, str]
) -> Observation:
    """`env` is the target's own, for the queries that are commands."""
    final = moment == "final"
    violations = {}
    for name, query in sandbox.target.invariants.items() if final else ():
        for job in jobs:
            if rows := _ask(sandbox, f"invariant.{name}", query, job, env):
                violations[name] = rows[:MAX_VIOLATIONS]
    left = [traces(sandbox, [job]) for job in jobs]
    return Observation(
        at=sandbox.elapsed(),
        moment=moment,
        state=[_state(sandbox, job, env) for job in jobs],
        escalated=[final and escalated(sandbox, job) for job in jobs],
        places=[sorted({f"{store} {place}" for store, place, _ in each}) for each in left],
        stores=[sorted({store for store, _, _ in each}) for each in left],
        violations=violations,
        contents=contents(sandbox),
    )


def _state(sandbox: Sandbox, job: Job, env: Mapping[str, str]) -> dict[str, Rows]:
    queries = sandbox.target.state.items()
    answers = {name: _ask(sandbox, f"state.{name}", query, job, env) for name, query in queries}
    return {name: rows for name, rows in answers.items() if rows is not None}


def _ask(sandbox: Sandbox, key: str, query: Query, job: Job, env: Mapping[str, str]) -> Rows | None:
    """None if the query needs a name that `enqueue` did not live to print."""
    for name in re.findall(r"\{(\w+)\}", query.text):
        if name not in job.names and job.status != 0 and not _OF_THE_SANDBOX.fullmatch(name):
            return None
        if not _INERT.fullmatch(job.names.get(name, "")):
            raise UsageError(
                f"{sandbox.target.path}: {key} uses {{{name}}}, but enqueue printed "
                f"{job.names[name]!r} for it. An id in a query may hold only letters, digits "
                "and . : @ + / = _ -"
            )
    try:
        with sandbox.clock.flowing():
            if query.store == BY_COMMAND:
                rows = commands.rows_of(sandbox, query.text, env, job.names)
            else:
                rows = sandbox.servers[query.store].query(fill(query.text, job.names))
    except UsageError as error:
        raise UsageError(f"{sandbox.target.path}: {key}: {error}") from None
    return [[redact(v) if isinstance(v, str) else v for v in row] for row in query.arranged(rows)]
