"""Lands a fault on a worker that has no job in hand, where no operation of the job is held."""

from collections.abc import Awaitable, Callable

from crashsweep.analysis.baseline.moments import minute_of_the_job
from crashsweep.faults.context import never
from crashsweep.faults.kinds import duration_of
from crashsweep.lane.run import Run
from crashsweep.lane.trigger import HeldOperation
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import Fired
from crashsweep.model.plan import ENQUEUE, WEB, Injection
from crashsweep.model.thresholds import FROZEN_BEFORE_A_MINUTE, FROZEN_PAST_A_TASK, STARTING


async def at_start_up(run: Run, injection: Injection, baseline: Baseline) -> None:
    assert injection.point
    service, name = injection.point.service, f"{injection.point.role} 1"
    lasts = min(duration_of("outage", run.sandbox.target.durations), run.horizon / 4)
    run.relay.refuse(service, True)
    run.supervisor.start_all()
    _fired(run, injection, name, f"{service} refuses connections")
    await run.scheduler.until(never, lasts)
    run.relay.refuse(service, False)
    run.act(name, f"{service} is back")
    run.act(name, f"{injection.fault.name} is over", "ended")


async def in_the_scheduled_minute(run: Run, injection: Injection, baseline: Baseline) -> None:
    """A scheduler that catches up on the minutes that it missed may take each for this one."""
    assert injection.point
    run.supervisor.start_all()
    minute, wall = minute_of_the_job(baseline) or 0, run.sandbox.clock.wall
    await run.scheduler.until(never, max(minute - FROZEN_BEFORE_A_MINUTE - wall(), STARTING / 2))
    frozen = [each for each in run.supervisor.live() if each.launch.role not in (ENQUEUE, WEB)]
    for process in frozen:
        process.freeze()
    _fired(run, injection, name := f"{injection.point.role} 1", "SIGSTOP")
    due = baseline.clean.began + baseline.latency
    wakes = min(due + FROZEN_PAST_A_TASK, minute + 60 - FROZEN_PAST_A_TASK)
    await run.scheduler.until(never, wakes - wall())
    for process in frozen:
        process.thaw()
    run.act(name, "SIGCONT")


async def at_an_empty_poll(run: Run, injection: Injection, baseline: Baseline) -> None:
    """Once the job is over, the fault takes the next poll, or the one that is waiting."""
    assert injection.point
    run.supervisor.start_all()
    await run.scheduler.until(never, baseline.duration + min(STARTING, run.horizon / 10))
    connection, sent = run.traffic.last_sent.get(injection.point.shape, (None, None))
    if injection.fault.when == "after" and connection and sent and connection.open:
        run.trigger.held = HeldOperation(injection, connection, sent, run.writer.progress)
    else:
        run.trigger.arm(injection)


def _fired(run: Run, injection: Injection, process: str, text: str) -> None:
    fault = injection.fault
    run.writer.add(Fired(run.now, fault.name, fault.when, process, fault.point, text, idle=True))
    run.traffic.count_afresh()
    run.act(process, text)


SCRIPTS: dict[str, Callable[[Run, Injection, Baseline], Awaitable[None]]] = {
    "start-up": at_start_up,
    "scheduled minute": in_the_scheduled_minute,
    "empty poll": at_an_empty_poll,
}
