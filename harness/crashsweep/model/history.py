"""A history: all that happened in one run, as plain data. Times are seconds from its start."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypedDict, TypeVar

from crashsweep.model.exchange import Call, MessageKind
from crashsweep.model.result import When
from crashsweep.model.target import ClockName, Rows

ActionKind = Literal["", "sigterm", "overdue", "ended", "exhausted", "probe", "overtime", "request"]
Moment = Literal["empty", "enqueued", "final", "probed"]
# done: ended as in the clean run. gone: no store has a trace of it. resting: there is good reason
# to think it over. waiting: it may be waiting for a recovery of any kind.
JobStatus = Literal["done", "gone", "resting", "waiting"]


@dataclass(frozen=True, slots=True)
class Operation:
    """A message that has reached the other side, with any reply, and that is not idle traffic."""

    at: float
    process: str
    role: str
    service: str
    name: str
    text: str
    outcome: str
    shape: str
    reply: str
    # Its place among this role's requests of the same shape, since the last fault.
    nth_sent: int | None = None
    # The jobs whose ids it carries, by their place in `History.jobs`.
    jobs: tuple[int, ...] = ()
    call: int | None = None
    reads: bool = False
    pending: bool = False
    follows: bool = False
    locks: bool = False
    kind: MessageKind = "call"
    closes: str | None = None
    # The message itself has a job's id, and not only its reply.
    names_job: bool = False
    # A worker with no job sends it too.
    routine: bool = False
    # `web` made it while it handled the request that enqueues a job.
    submits: bool = False
    # As in `Point`.
    source: str = ""
    by_driver: bool = False
    calls_back: bool = False
    streams: bool = False
    # The name of its first statement, for a point that two clean runs name differently.
    plain: str = ""
    # Its name before any reply, which finds it again where its shape differs between runs.
    asked: str = ""
    # All the app's lines that led to it, innermost first, where those are known.
    callers: str | None = None


@dataclass(frozen=True, slots=True)
class Idle:
    """A stretch of idle traffic, folded."""

    at: float
    process: str
    count: int


@dataclass(frozen=True, slots=True)
class Lifecycle:
    """A process started or ended. `killed` is the harness's doing, `exited` the process's own."""

    at: float
    process: str
    role: str
    change: Literal["started", "exited", "killed"]
    status: int | None = None
    # It came straight after a step that made a timer late, which may be its cause.
    after_jump: bool = False


@dataclass(frozen=True, slots=True)
class Fired:
    at: float
    fault: str
    when: When
    process: str
    point: str
    operation: str
    # Nothing else of the job moved while the operation was held.
    alone: bool = True
    # Its point is one that a worker with no job reaches too.
    idle: bool = False


@dataclass(frozen=True, slots=True)
class Action:
    """One step of a fault, such as SIGSTOP. `kind` marks those that checks look for."""

    at: float
    process: str
    text: str
    kind: ActionKind = ""
    # How `web` answered a request.
    outcome: str = ""


Record = dict[str, str]


class Place(TypedDict):
    """A table or a key that has changed since `setup`."""

    # As its store names it.
    name: str
    rows: list[Record]
    # Its rows after `setup`, if it was there.
    before: list[Record] | None
    # The columns that the store numbers.
    serial: list[str]
    # It goes away by itself, at a time or with its connection.
    fleeting: bool
    # False if it was too big to read, or locked.
    whole: bool


@dataclass(frozen=True, slots=True)
class Observation:
    """What the stores hold. Lists have an entry for each job."""

    at: float
    moment: Moment
    state: list[dict[str, Rows]]
    escalated: list[bool]
    # The places that hold a trace of the job, each as `STORE NAME`.
    places: list[list[str]]
    violations: dict[str, Rows] = field(default_factory=dict)
    contents: dict[str, Place] = field(default_factory=dict)
    # The stores that those places are in.
    stores: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class Job:
    # `job`, `job_uuid`, and whatever `enqueue` printed.
    names: dict[str, str]
    # Text that means this job wherever it appears.
    ids: tuple[str, ...] = ()
    # Small numbers that a store gave it, which mean it only as a whole argument.
    numbers: tuple[str, ...] = ()
    # How `enqueue` ended.
    status: int | None = 0
    probe: bool = False


Event = Operation | Idle | Lifecycle | Fired | Action | Observation | Call
E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class History:
    id: str
    case: str
    clock: ClockName
    horizon: float
    jobs: tuple[Job, ...]
    events: tuple[Event, ...]
    duration: float = 0
    # Faults of the plan that never reached their point.
    unfired: tuple[str, ...] = ()
    # The job had not come to rest: a longer wait might have seen it run again.
    unsettled: bool = False
    # How often a process has sent its most frequent request since the job last moved.
    polls: int = 0
    shortcuts: tuple[str, ...] = ()
    # Why a fault may have done nothing.
    doubts: tuple[str, ...] = ()
    # Each process that computed for longer than it was waited for, and for how many CPU seconds.
    given_up: dict[str, float] = field(default_factory=dict)
    # When a step first made a timer late.
    late_from: float | None = None
    # The Unix time at its start.
    began: float = 0

    def each(self, kind: type[E]) -> Iterator[E]:
        return (event for event in self.events if isinstance(event, kind))

    def effects(self, route: str | None = None) -> list[Call]:
        """The provider's effects on one route, or on all, the probe job's aside."""
        calls = self.before_probe().each(Call)
        return [c for c in calls if c.outcome == "effect" and route in (None, c.route)]

    def observed(self, moment: str) -> Observation | None:
        return next((seen for seen in self.each(Observation) if seen.moment == moment), None)

    def contents(self, moment: str) -> dict[str, Place]:
        seen = self.observed(moment)
        return seen.contents if seen else {}

    def before_probe(self) -> "History":
        """Less all that follows the first jobs' horizon, if there is a probe or a longer watch."""
        end = None
        for index, event in enumerate(self.events):
            if isinstance(event, Observation) and event.moment == "final":
                end = index + 1
            elif isinstance(event, Action) and event.kind in ("probe", "overtime"):
                jobs, events = (j for j in self.jobs if not j.probe), self.events[: end or index]
                return History(**{**vars(self), "jobs": tuple(jobs), "events": events})
        return self
