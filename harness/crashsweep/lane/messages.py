"""All that crosses the pipe between the main process and a lane: requests, and their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, TypeVar

from crashsweep.model.baseline import Baseline, IdleProfile, Recording, RequestKind, Watched
from crashsweep.model.history import History
from crashsweep.model.images import Images
from crashsweep.model.plan import Plan
from crashsweep.model.target import BackendName, Case, ClockName, NetworkChoice, Target
from crashsweep.stores.base import Store
from crashsweep.system.filetrace import Touched

T = TypeVar("T")
# `proving` is warm, and runs `enqueue` too. In a `replay` the workers start cold: only an enqueuer
# that takes no fault and the further runs of a scheduled command are warm.
Start = Literal["cold", "warm", "proving", "replay"]


@dataclass(frozen=True)
class SandboxConfig:
    clock: ClockName
    backend: BackendName
    network: NetworkChoice
    # Every timer fires on time.
    exact: bool
    horizon: float
    # Recordings may leave copies, and use them for the further runs of a scheduled command.
    warm: bool = False
    # With these, the lane is inside the container engine.
    images: Images | None = None


@dataclass(frozen=True)
class SetupSnapshot:
    """What `setup` left, for other lanes to start from."""

    folder: Path
    # The Unix time at which every run begins, on the virtual clock.
    epoch: float
    # The network in use, and what is injected into the user's processes.
    network: str = ""
    disclosure: str | None = None
    # The files that `setup` looked at, if they are all that its result depends on.
    touched: Touched | None = None
    # When `setup` ran, which tells one result from another. Zero if there is no such command.
    made: float = 0
    # Why it was not run in a better mode.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Care:
    """What a replay does beyond a first run. With any, `enqueue` runs afresh."""

    # Fine steps whenever the job has been still for a time in one of these spans.
    windows: frozenset[tuple[float, float]] = frozenset()
    # For a job that is not over, or `everywhere`. All of `limit.polls` come with each minute.
    polls: int = 0
    everywhere: bool = False
    # Each write that a process with the job repeats is on time, whether or not it names the job.
    heartbeats: bool = False
    # The run begins so much later than the others do, and its workers so long after `enqueue`.
    later: float = 0
    delay: float = 0


@dataclass(frozen=True)
class Blind:
    """What the long steps of a run may have hidden, or caused."""

    # Those that the job moved after, as for `Care`; and whether one skipped a heartbeat.
    windows: frozenset[tuple[float, float]] = frozenset()
    skipped_a_beat: bool = False
    # The job waited for hours, or is stored otherwise than after a clean run.
    waited: bool = False
    # A process that a fault hit lives on. It has written since; it polls, and the stores differ.
    marked: bool = False
    may_remember: bool = False
    # It polls, and the stores differ if only in a flag that no clean run sets.
    flagged: bool = False


@dataclass(frozen=True)
class RunResult:
    history: History
    logs: dict[str, str]
    real_s: float
    # Why it cannot be judged.
    trouble: str | None = None
    blind: Blind = Blind()
    # Some process was forked from a copy; some process left one.
    warm: bool = False
    left_a_copy: bool = False
    # The trouble is a `HarnessFailure`, and its lane is of no further use.
    broken: bool = False


class Request(Generic[T]):
    """Its answer is a `T`, or an error."""


@dataclass(frozen=True)
class Open(Request[None]):
    """Comes first. The lane knows the stores that the main process does."""

    target: Target
    config: SandboxConfig
    setup: SetupSnapshot | None
    stores: Mapping[str, Store]
    # For the history and the logs of a run that does not finish.
    unfinished: Path


@dataclass(frozen=True)
class SetUp(Request[SetupSnapshot]):
    """A lane that was opened with a `setup` does not run the command."""

    folder: Path


@dataclass(frozen=True)
class RecordIdle(Request[IdleProfile]):
    case: Case
    varying: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class WatchIdle(Request[tuple[Watched, Touched | None]]):
    case: Case
    profile: IdleProfile
    polling: bool = False
    # The watch goes on until each of these has come, unless its polls get past that minute.
    awaited: dict[RequestKind, float] = field(default_factory=dict)
    # The answer is to say which files the processes looked at.
    traced: bool = False


@dataclass(frozen=True)
class RecordClean(Request[Recording]):
    """The repeat, for which `pause` is known, is followed by a second job."""

    case: Case
    profile: IdleProfile
    pause: float | None


@dataclass(frozen=True)
class Learn(Request[None]):
    """Comes before the first trial that is to be held to it."""

    baseline: Baseline


@dataclass(frozen=True)
class RunTrial(Request[RunResult]):
    plan: Plan
    care: Care | None = None
    start: Start = "cold"
