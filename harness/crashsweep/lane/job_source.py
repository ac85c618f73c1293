"""The seam for how a job gets into the application."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from crashsweep.lane.scheduler import Scheduler
from crashsweep.model.durations import spell
from crashsweep.model.history import Job
from crashsweep.model.plan import ENQUEUE
from crashsweep.workers.supervisor import Supervisor, ended_badly

LONGEST_ENQUEUE = 600.0


@dataclass(frozen=True)
class Receipt:
    # With `unknown`, the caller never learnt whether the job exists.
    outcome: Literal["accepted", "rejected", "unknown"]
    # For `Job.status`, and the names that the application gave the job.
    status: int | None
    names: Mapping[str, str]
    # What to tell the user, unless it was accepted.
    trouble: str = ""


class JobSource(Protocol):
    async def submit(self, job: Job, sent_by: Callable[[str], None]) -> Receipt:
        """It ends, whatever the app does. `sent_by` is told first whose traffic makes the job."""


@dataclass(frozen=True)
class CommandSource:
    """`enqueue` as a command that exits."""

    supervisor: Supervisor
    scheduler: Scheduler
    command: Sequence[str]

    async def submit(self, job: Job, sent_by: Callable[[str], None]) -> Receipt:
        process, how = self.supervisor.spawn(ENQUEUE, self.command, job.names), None
        sent_by(process.launch.name)
        if not await self.scheduler.until(lambda: process.ended, LONGEST_ENQUEUE):
            self.supervisor.kill(process)
            how = f"had not ended after {spell(LONGEST_ENQUEUE)}; it must not wait for its job"
        status, names = process.status or 0, _printed_names(process.printed())
        if not (status or how):
            return Receipt("accepted", 0, names)
        trouble = str(ended_badly(process, how))
        return Receipt("rejected" if status > 0 else "unknown", status, names, trouble)


def _printed_names(output: str) -> dict[str, str]:
    """The JSON object on the last line of an enqueuer's output, if there is one."""
    try:
        printed = json.loads(output.strip().rpartition("\n")[2])
    except ValueError:
        return {}
    values = printed.items() if isinstance(printed, dict) else ()
    return {name: str(value) for name, value in values if type(value) in (str, int)}
