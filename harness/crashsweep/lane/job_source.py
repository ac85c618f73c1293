"""Running `enqueue`, and the later job that probes whether a worker still works."""

from crashsweep.analysis.checks.liveness import probe_limit, probe_ran
from crashsweep.lane.scheduler import Scheduler
from crashsweep.model.durations import spell
from crashsweep.model.errors import CannotRun
from crashsweep.workers.local import Process
from crashsweep.workers.supervisor import new_job

LONGEST_ENQUEUE = 600.0


def ended_badly(process: Process, how: str | None = None) -> CannotRun:
    status = process.status or 0
    how = how or (f"exited with status {status}" if status >= 0 else f"died of signal {-status}")
    return CannotRun(f"{process.role} {how}: `{process.command}`\n{process.last_lines()}")


async def enqueue(stage: Scheduler, index: int, *, may_fail: bool = False) -> None:
    process = stage.crew.start_enqueue(index)
    if not await stage.until(lambda: process.ended, LONGEST_ENQUEUE):
        stage.crew.kill(process)
        if not may_fail:
            how = f"had not ended after {spell(LONGEST_ENQUEUE)}; it must not wait for its job"
            raise ended_badly(process, how)
    if process.status and not may_fail:
        raise ended_badly(process)
    stage.crew.finish_enqueue(process)


async def start_probe(stage: Scheduler) -> None:
    stage.act("harness", "another job is enqueued", "probe")
    stage.recorder.jobs.append(new_job(probe=True))
    await enqueue(stage, len(stage.recorder.jobs) - 1)


async def probe(stage: Scheduler) -> None:
    baseline = stage.baseline
    assert baseline
    await start_probe(stage)
    looked = -1

    def ran() -> bool:
        nonlocal looked
        if looked == stage.progress:
            return False
        looked = stage.progress
        return probe_ran(stage.history("probe"), baseline)

    await stage.until(ran, probe_limit(stage.history("probe"), baseline) + 2 * baseline.duration)
