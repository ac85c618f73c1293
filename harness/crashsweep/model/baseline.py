"""What the recordings of a case taught: the standard that its trials are held to."""

from dataclasses import dataclass, field

from crashsweep.model.history import History
from crashsweep.model.plan import Point

# A trace of a job in a store, as (place, text), with all that varies masked.
Trace = tuple[str, str]


@dataclass
class Background:
    """What the processes do when there is no job."""

    requests: set[str] = field(default_factory=set)
    operations: set[tuple[str, str]] = field(default_factory=set)
    # UUIDs and long hex strings, which therefore are no job's id.
    tokens: set[str] = field(default_factory=set)
    # How often a small number was an argument, by (shape, position, number).
    numbers: dict[tuple[str, int, str], int] = field(default_factory=dict)
    # Provider calls, by route and masked fields.
    calls: set[str] = field(default_factory=set)
    services: set[str] = field(default_factory=set)
    # Roles that end by themselves, such as a worker that drains its queue and leaves.
    exiting: set[str] = field(default_factory=set)
    # The longest stretch of computing, in CPU seconds, between one sleep and the next.
    busiest: float = 0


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


@dataclass(frozen=True)
class Baseline:
    case: str
    background: Background
    clean: History
    points: tuple[Point, ...]
    # The fields of provider calls that are the same in every clean run, by route.
    steady: dict[str, frozenset[str]]
    # The shapes of the writes that follow the last provider call, and the last with a job's id.
    closing: frozenset[str]
    last_write: str | None
    # The job's traces once it is over.
    rests: frozenset[tuple[Trace, ...]]
    # From the workers' start to the first point, and to the last.
    latency: float
    duration: float
    pause: float
    busiest: float
