"""The runs without faults: `setup`, an idle worker, and a clean job."""

from collections.abc import Callable
from itertools import pairwise

from crashsweep.analysis.baseline.habits import Habit
from crashsweep.analysis.baseline.jobs import call_shape
from crashsweep.analysis.baseline.points import claim_of, job_operations
from crashsweep.lane import observe as stores
from crashsweep.lane.changes import Changes
from crashsweep.lane.history_writer import SETUP
from crashsweep.lane.job_source import ended_badly, enqueue, start_probe
from crashsweep.lane.rig import NeedsRealClock
from crashsweep.lane.scheduler import Scheduler
from crashsweep.lane.steps import FineSteps, StepPolicy
from crashsweep.lane.tasks import Wait
from crashsweep.lane.watch import Minutes
from crashsweep.model.baseline import Recording, Trace
from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Lifecycle, Operation, Place
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.model.thresholds import LEAP, LEAPS, POLLS_AFTER, REAL_QUIET, STARTING
from crashsweep.system import processes as system
from crashsweep.workers.environment import VARIABLES
from crashsweep.workers.local import Process
from crashsweep.workers.supervisor import new_job

LONGEST_SETUP = 3600.0
LONGEST_START = 60.0


class Inspector:
    """Looks at each process while it is recorded, for what would make a sweep meaningless."""

    def __init__(self, stage: Scheduler) -> None:
        self._stage = stage
        self._looks = 0
        stage.recorder.on_traffic = self._now_and_then

    def inspect_all(self) -> None:
        for process in self._stage.crew.live():
            self._inspect(process)

    def _now_and_then(self, name: str) -> None:
        self._looks += 1
        if self._looks <= 100 or self._looks % 50 == 0:
            self._inspect(self._stage.crew.processes[name])

    def _inspect(self, process: Process) -> None:
        stage, pids = self._stage, process.pids()
        if deaf := stage.rig.clock.unshimmed(pids):
            raise NeedsRealClock(
                f"`{deaf[0]}` ({process.role}) does not see virtual time, as is so for Go, "
                "static programs and those that clear LD_PRELOAD"
            )
        allowed = stage.rig.target.direct
        for host, port in sorted(system.peers(pids)):
            if port not in stage.relay.ports and port not in allowed:
                raise CannotRun(
                    f"{process.role} connected to {host}:{port}, past the relay, so the sweep "
                    "stopped: faults cannot reach that connection, and it may lead to real data. "
                    "Look for a hard-coded address or a .env file, and read the address from "
                    f"{variables(stage)}. If the job does not depend on that server, add "
                    f"`direct = [{port}]` to the target file."
                )


def variables(stage: Scheduler) -> str:
    return ", ".join(VARIABLES[service] for service in (*stage.rig.servers, "provider"))


async def set_up(stage: Scheduler) -> None:
    assert stage.rig.target.setup
    stage.leisurely, stage.patience = True, float("inf")
    process = stage.crew.spawn(SETUP, stage.rig.target.setup, {})
    if not await stage.until(lambda: process.ended, LONGEST_SETUP):
        raise ended_badly(process, "had not ended after an hour")
    if process.status:
        raise ended_badly(process)


def _check_exits(stage: Scheduler) -> None:
    for event in stage.recorder.events:
        if isinstance(event, Lifecycle) and event.change == "exited" and event.role != ENQUEUE:
            process = stage.crew.processes[event.process]
            if event.process in stage.crew.daemonised and not event.status:
                how = "went into the background; run it in the foreground, as in a container"
                raise ended_badly(process, how)
            if event.status and not event.after_jump:
                raise ended_badly(process)
            if event.process not in stage.recorder.connected:
                raise _never_connected(stage, process)


def _never_connected(stage: Scheduler, process: Process) -> CannotRun:
    how = (
        f"never connected to the relay. It must take its addresses from {variables(stage)}; "
        '[env] maps them to other names, as in BROKER_URL = "{redis_url}"'
    )
    return ended_badly(process, how)


def _watching(stage: Scheduler) -> Callable[[], bool]:
    """A condition that never holds, and raises once a process has ended badly."""
    ended = 0

    def check() -> bool:
        nonlocal ended
        if (now := len(stage.crew.processes) - len(stage.crew.live())) != ended:
            ended = now
            _check_exits(stage)
        return False

    return check


async def idle(stage: Scheduler) -> None:
    recorder, inspector = stage.recorder, Inspector(stage)
    stage.on_pause = inspector.inspect_all
    stage.crew.start_all()
    check = _watching(stage)
    worker = stage.crew.processes[f"{WORKER} 1"]
    if not await stage.until(
        lambda: check() or worker.name in recorder.connected,
        LONGEST_START if stage.real else max(stage.horizon, LONGEST_START),
    ):
        raise _never_connected(stage, worker)
    start = stage.now
    end = start + stage.horizon
    idle_profile = recorder.idle_profile
    if stage.real:
        await Wait(check, lambda: min(end, max(start, recorder.last_news) + REAL_QUIET))
    else:
        await stage.until(check, min(STARTING, stage.horizon))
        idle_profile.places |= stores.contents(stage.rig).keys()
        _watch_each_minute(stage)
        habits = await _habits(stage, check, end - stage.now)
        idle_profile.places |= stores.contents(stage.rig).keys()
        if stage.fast:
            idle_profile.regular = set.intersection(
                *[await _leap(stage, check) for _ in range(LEAPS)]
            )
            idle_profile.irregular = bool(habits - idle_profile.regular)
    inspector.inspect_all()
    idle_profile.places |= stores.contents(stage.rig).keys()
    idle_profile.calls = set(map(call_shape, stage.rig.ledger.calls))
    idle_profile.services = recorder.services
    idle_profile.busiest = stage.rig.clock.busiest
    exits = [e for e in recorder.events if isinstance(e, Lifecycle) and e.change == "exited"]
    idle_profile.exiting = {event.role for event in exits if not event.after_jump}
    idle_profile.impatient = {event.role for event in exits if event.after_jump}


def _watch_each_minute(stage: Scheduler) -> None:
    minutes = Minutes(stage.recorder)
    stage.watch = lambda: minutes.longest(stage.rig.clock.wall())


def _for_a_while(stage: Scheduler) -> FineSteps:
    return FineSteps(stage.now + STARTING, since=stage.now)


async def _habits(stage: Scheduler, check: Callable[[], bool], seconds: float) -> set[Habit]:
    habits = stage.recorder.habits = set()
    await stage.until(check, seconds)
    return habits


async def _leap(stage: Scheduler, check: Callable[[], bool]) -> set[Habit]:
    """Every timer fires after a leap. What goes by the time of day, or by a count, does not."""
    habits = stage.recorder.habits = set()
    stage.advance(stage.horizon + LEAP)
    stage.pace = StepPolicy(care=_for_a_while(stage))
    await stage.until(check, STARTING)
    return habits


class CleanRun:
    """With `pause` known from an earlier run, this one is short, and a second job follows it."""

    def __init__(self, stage: Scheduler, pause: float | None) -> None:
        self._stage, self._pause = stage, pause
        self._traces: list[tuple[int, tuple[Trace, ...]]] = []
        self._inspector = Inspector(stage)
        self._looked, self._moved = -1, 0.0
        self._contents: list[tuple[int, dict[str, Place]]] = []
        self._read_at = -1.0
        self._changes: Changes | None = None

    async def play(self) -> None:
        stage, jobs = self._stage, self._stage.recorder.jobs
        jobs += [new_job() for _ in range(stage.rig.target.jobs)]
        for index in range(len(jobs)):
            await enqueue(stage, index)
        stage.recorder.add(stores.observe(stage.rig, jobs, "enqueued"))
        stage.on_pause = self._note_traces
        self._changes = Changes(stage)
        stage.recorder.on_answer = self._changes.note
        if stage.recorder.idle_profile.irregular:
            _watch_each_minute(stage)
        stage.crew.start_all()
        await self._to_the_end()
        self._note_traces()
        stage.recorder.add(stores.observe(stage.rig, jobs, "final"))
        if self._pause is not None:
            stage.on_pause = stage.recorder.on_answer = None
            await self._just_after_a_claim()
            await start_probe(stage)
            await self._to_the_end()

    def recording(self) -> Recording:
        stage = self._stage
        history = stage.history("clean run")
        times = [operation.at for operation in job_operations(history.before_probe().events)]
        pause = max((later - earlier for earlier, later in pairwise(times)), default=0)
        services = frozenset(stage.recorder.services)
        assert self._changes
        return Recording(
            history=history,
            traces=tuple(self._traces),
            services=services,
            busiest=stage.rig.clock.busiest,
            pause=pause,
            chores=self._changes.chores(),
            queue=self._changes.queue(),
            echoed=frozenset(stage.recorder.echoed),
            contents=tuple(self._contents),
        )

    async def _just_after_a_claim(self) -> None:
        """A job that comes now waits the longest to be picked up."""
        stage = self._stage
        claim = claim_of(stage.history("claim").each(Operation), WORKER)

        def asked() -> int:
            return sum(made[claim or ""] for made in stage.recorder.requests.values())

        if claim and not stage.real:
            before = asked()
            stage.pace = StepPolicy(self._pause or 0, _for_a_while(stage), recording=True)
            await stage.until(lambda: asked() > before, stage.horizon * POLLS_AFTER)

    def _note_traces(self) -> None:
        self._inspector.inspect_all()
        self._traces.append((len(self._stage.recorder.events), self._stage.traces()))
        recorder = self._stage.recorder
        if self._read_at != recorder.last_moved:
            self._read_at = recorder.last_moved
            self._contents.append((len(recorder.events), stores.contents(self._stage.rig)))

    async def _to_the_end(self) -> None:
        stage = self._stage
        start, first = stage.now, len(stage.recorder.events)

        def deadline() -> float:
            moved = self._last_moved(first) if stage.real or self._pause is not None else 0
            if moved and self._pause is not None and (stage.real or stage.recorder.jobs[-1].probe):
                return min(moved + 2 * self._pause + REAL_QUIET, start + 2 * stage.horizon)
            return start + stage.horizon

        await Wait(_watching(stage), deadline)

    def _last_moved(self, first: int) -> float:
        """When the job last did something new, or wrote again, as it does to renew a lease."""
        events = self._stage.recorder.events
        if self._looked != len(events):
            self._looked = len(events)
            recent = events[first:]
            writes = [e for e in recent if isinstance(e, Operation) and e.jobs and not e.reads]
            moves = [*job_operations(recent), *(op for op in writes if op.role != ENQUEUE)]
            self._moved = max((operation.at for operation in moves), default=0)
        return self._moved
