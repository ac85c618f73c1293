"""What the recordings of a case have shown, which its trials are held to."""

import math
from dataclasses import dataclass, field
from typing import Literal

from crashsweep.model.history import History, Place, Record
from crashsweep.model.plan import Point

# A trace of a job in a store, as (store, place, text), with all that varies masked.
Trace = tuple[str, str, str]
# A request's role and shape, alone or with the place and the value of one of its flags.
RequestKind = tuple[str, ...]
# One such, with the names among its arguments. A worker may count for each of its queues apart.
Errand = tuple[RequestKind, tuple[str, ...]]
# A group that reads only what comes after it has first joined: its name, its topic, and how many
# partitions that has.
LateReader = tuple[str, str, int]
# Stands among a table's columns for the number of its rows.
ROWS = "(rows)"
# `queue`: a worker with no job sends it too. `opening`: the job has only just been claimed.
Writer = Literal["queue", "opening", "job", "webhook"]


@dataclass(frozen=True)
class IdleProfile:
    """What the processes do when there is no job."""

    requests: set[str] = field(default_factory=set)
    operations: set[tuple[str, str]] = field(default_factory=set)
    # UUIDs and long hex strings, which therefore are no job's id.
    tokens: set[str] = field(default_factory=set)
    # How often a small number was an argument, by (shape, position, number).
    numbers: dict[tuple[str, int, str], int] = field(default_factory=dict)
    # Provider calls, by route and masked fields.
    calls: set[str] = field(default_factory=set)
    # For each of those, the fields that have one value; and those by which the job's differ.
    call_fields: dict[str, Record] = field(default_factory=dict)
    telling: dict[str, Record] = field(default_factory=dict)
    services: set[str] = field(default_factory=set)
    # Roles that end by themselves, such as a worker that drains its queue and leaves.
    exiting: set[str] = field(default_factory=set)
    # The longest stretch of computing, in CPU seconds, between one sleep and the next.
    busiest: float = 0
    # Roles that exit when a timer is late, as a watchdog makes them.
    exits_on_a_jump: set[str] = field(default_factory=set)
    # The requests, with their flags, that come after any step that is long enough.
    regular: set[RequestKind] = field(default_factory=set)
    # The minutes of the day that bring others, and those that a count of polls brings, each with
    # how many minutes of the watch had it. The first minute ends `regular_for` s into a run.
    minutes: frozenset[int] = frozenset()
    counted: dict[RequestKind, int] = field(default_factory=dict)
    regular_for: float = math.inf
    # The counted requests that take turns, as for several queues, and how often each came.
    errands: dict[Errand, int] = field(default_factory=dict)
    # The time between two polls, and how often a loop must wake to make one.
    pace: float = 1
    wakings: int = 1
    # After a longer step, a store closes a connection that is in use.
    longest_step: float = math.inf
    # The tables and keys that change with no job, and their columns that do.
    places: set[str] = field(default_factory=set)
    columns: set[tuple[str, str]] = field(default_factory=set)
    # The words on each side of one that differs from run to run, so that it is in no shape.
    varying: set[tuple[str, str]] = field(default_factory=set)
    # By store. In production they have joined before any job comes, and so they have in each run.
    late_readers: dict[str, frozenset[LateReader]] = field(default_factory=dict)


@dataclass(frozen=True)
class Watched:
    """One long watch of an idle worker."""

    profile: IdleProfile
    # The minutes since 1970 in which each request came that is not regular.
    heard: dict[RequestKind, set[int]]
    # The last in which the workers kept their own pace.
    last_polled: int
    # How often each came with which names.
    errands: dict[Errand, int] = field(default_factory=dict)
    # As `heard`, where the watch went on in longer steps once its polls were over.
    later: dict[RequestKind, set[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Change:
    """What one write of a clean run did to a table or a key."""

    place: str
    shape: str
    by: Writer
    # Each column that changed, with its step if it holds an amount or a far date. Or `ROWS`,
    # with 1 if it added any.
    columns: dict[str, float | None]
    # The key then had an expiry. None if it was gone.
    fleeting: bool | None = None


@dataclass(frozen=True)
class Written:
    """Who writes a table or a key in the clean runs."""

    # The job's columns, each with the shapes of the writes that change it.
    columns: dict[str, set[str]] = field(default_factory=dict)
    # Those that the claim or an idle worker writes, and those that the job only counts up by one.
    own: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    # The claim changes or names it; only a webhook writes it; the job leaves it with an expiry.
    of_queue: bool = False
    by_webhook: bool = False
    expires: bool = False
    # The claim adds a row to it, and so does the job. Each attempt leaves more.
    is_log: bool = False


@dataclass(frozen=True)
class Recording:
    """One clean run."""

    history: History
    # The job's traces each time it paused, with the number of events up to then.
    traces: tuple[tuple[int, tuple[Trace, ...]], ...]
    services: frozenset[str]
    busiest: float
    # The longest time for which the job was silent and then moved again.
    pause: float
    # The writes of an idle worker that changed a store.
    idle_writes: tuple[Point, ...] = ()
    # The shape and reply of those that did so with an empty reply, as a heartbeat's script may.
    mute_writes: frozenset[tuple[str, str]] = frozenset()
    # The tables and keys that the claim changed or names; and what each write changed.
    queue: frozenset[str] = frozenset()
    changes: tuple[Change, ...] = ()
    # The first job's ids that a second job's `enqueue` showed too.
    echoed: frozenset[str] = frozenset()
    # What the stores held each time the job had moved, with the number of events up to then.
    contents: tuple[tuple[int, dict[str, Place]], ...] = ()
    # What each process printed.
    logs: dict[str, str] = field(default_factory=dict)
    # Its lane has a copy of some process, for warm starts.
    copied: bool = False
    # When the calendar brought the job again, and it had its effects anew, as a daily billing does.
    next_cycle: float = math.inf


@dataclass(frozen=True)
class Baseline:
    case: str
    idle_profile: IdleProfile
    clean: History
    # The other clean runs. What differs between them is not held against a trial.
    repeats: tuple[History, ...]
    points: tuple[Point, ...]
    # The second of them whole, with the job that follows its first.
    second: History
    written: dict[str, Written]
    # The shapes of the writes by which the queue takes a job.
    claiming: frozenset[str]
    # The shapes of the writes that follow the last provider call, and the last with a job's id.
    closing: tuple[str, ...]
    last_write: str | None
    # The job's traces once it is over.
    rests: frozenset[tuple[Trace, ...]]
    # From the workers' start to the first point, and to the last.
    latency: float
    duration: float
    # How long a worker that has just found no job takes to begin a new one.
    pick_up: float
    pause: float
    busiest: float
    # By table or key, the columns that differ between clean runs, and so hold an id or the like.
    random: dict[str, set[str]] = field(default_factory=dict)
    # Digests of what the stores say once the job is over, bookkeeping aside.
    ends: frozenset[str] = frozenset()
    # The shape and reply of what comes again and again once the job is over, as in later cycles.
    recurring: frozenset[tuple[str, str]] = frozenset()
    # As in `Recording`.
    next_cycle: float = math.inf
    mute_writes: frozenset[tuple[str, str]] = frozenset()
    # The target's `varies`.
    varies: tuple[str, ...] = ()
    # Made once a trial seems to have changed something: runs in which a call was held while a
    # second worker ran, and one whose first attempt was killed before it had done anything.
    raced: tuple[History, ...] = ()
    retried: History | None = None

    @property
    def own_writes(self) -> set[str]:
        """The shapes of the writes that change the job's own columns."""
        columns = (shapes for each in self.written.values() for shapes in each.columns.values())
        return {shape for shapes in columns for shape in shapes}
