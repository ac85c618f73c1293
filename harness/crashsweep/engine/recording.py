"""The runs without faults: `setup`, an idle worker, and a clean job."""

from collections.abc import Callable
from itertools import pairwise

from crashsweep.analysis.jobs import call_shape
from crashsweep.analysis.points import job_operations
from crashsweep.engine import stores
from crashsweep.engine.crew import new_job
from crashsweep.engine.producing import ended_badly, enqueue, start_probe
from crashsweep.engine.recorder import SETUP
from crashsweep.engine.stage import Stage
from crashsweep.engine.tasks import Wait
from crashsweep.model.baseline import Recording, Trace
from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Lifecycle, Operation
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.rig import system
from crashsweep.rig.environment import VARIABLES
from crashsweep.rig.processes import Process
from crashsweep.rig.rig import NeedsRealClock

LONGEST_SETUP = 3600.0
# On the real clock, an idle run or a repeated clean run ends after this long with nothing new.
REAL_QUIET = 4.0
LONGEST_START = 60.0


class Inspector:
    """Looks at each process while it is recorded, for what would make a sweep meaningless."""

    def __init__(self, stage: Stage) -> None:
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


def variables(stage: Stage) -> str:
    return ", ".join(VARIABLES[service] for service in (*stage.rig.servers, "provider"))


async def set_up(stage: Stage) -> None:
    assert stage.rig.target.setup
    stage.leisurely, stage.patience = True, float("inf")
    process = stage.crew.spawn(SETUP, stage.rig.target.setup, {})
    if not await stage.until(lambda: process.ended, LONGEST_SETUP):
        raise ended_badly(process, "had not ended after an hour")
    if process.status:
        raise ended_badly(process)


def _check_exits(stage: Stage) -> None:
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


def _never_connected(stage: Stage, process: Process) -> CannotRun:
    how = (
        f"never connected to the relay. It must take its addresses from {variables(stage)}; "
        '[env] maps them to other names, as in BROKER_URL = "{redis_url}"'
    )
    return ended_badly(process, how)


def _watching(stage: Stage) -> Callable[[], bool]:
    """A condition that never holds, and raises once a process has ended badly."""
    ended = 0

    def check() -> bool:
        nonlocal ended
        if (now := len(stage.crew.processes) - len(stage.crew.live())) != ended:
            ended = now
            _check_exits(stage)
        return False

    return check


async def idle(stage: Stage) -> None:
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
    await Wait(
        check, lambda: min(end, max(start, recorder.last_news) + REAL_QUIET) if stage.real else end
    )
    inspector.inspect_all()
    background = recorder.background
    background.calls = set(map(call_shape, stage.rig.ledger.calls))
    background.services = recorder.services
    background.busiest = stage.rig.clock.busiest
    exits = [e for e in recorder.events if isinstance(e, Lifecycle) and e.change == "exited"]
    background.exiting = {event.role for event in exits if not event.after_jump}


class CleanRun:
    """With `pause` known from an earlier run, this one is short, and a second job follows it."""

    def __init__(self, stage: Stage, pause: float | None) -> None:
        self._stage, self._pause = stage, pause
        self._traces: list[tuple[int, tuple[Trace, ...]]] = []
        self._inspector = Inspector(stage)
        self._looked, self._moved = -1, 0.0

    async def play(self) -> None:
        stage, jobs = self._stage, self._stage.recorder.jobs
        jobs += [new_job() for _ in range(stage.rig.target.jobs)]
        for index in range(len(jobs)):
            await enqueue(stage, index)
        stage.recorder.add(stores.observe(stage.rig, jobs, "enqueued"))
        stage.on_pause = self._note_traces
        stage.crew.start_all()
        await self._to_the_end()
        self._note_traces()
        stage.recorder.add(stores.observe(stage.rig, jobs, "final"))
        if self._pause is not None:
            stage.on_pause = None
            await start_probe(stage)
            await self._to_the_end()

    def recording(self) -> Recording:
        stage = self._stage
        history = stage.history("clean run")
        times = [operation.at for operation in job_operations(history.before_probe().events)]
        pause = max((later - earlier for earlier, later in pairwise(times)), default=0)
        services = frozenset(stage.recorder.services)
        return Recording(history, tuple(self._traces), services, stage.rig.clock.busiest, pause)

    def _note_traces(self) -> None:
        self._inspector.inspect_all()
        self._traces.append((len(self._stage.recorder.events), self._stage.traces()))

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
