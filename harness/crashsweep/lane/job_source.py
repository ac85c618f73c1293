"""The seam for how a job gets into the application."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from crashsweep.faults.context import never
from crashsweep.lane.scheduler import Scheduler
from crashsweep.lane.web import Web, filled
from crashsweep.model.durations import spell
from crashsweep.model.history import Job
from crashsweep.model.plan import ENQUEUE
from crashsweep.model.secrets import redact
from crashsweep.model.target import WebRequest
from crashsweep.model.thresholds import CLIENT_ATTEMPTS, CLIENT_PAUSE
from crashsweep.workers.supervisor import Supervisor, ended_badly

LONGEST_ENQUEUE = 600.0
CLIENT = "client"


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
        status = process.status or 0
        names = _names_in(process.printed().strip().rpartition("\n")[2])
        if not (status or how):
            return Receipt("accepted", 0, names)
        trouble = str(ended_badly(process, how))
        return Receipt("rejected" if status > 0 else "unknown", status, names, trouble)


@dataclass(frozen=True)
class RequestSource:
    """`enqueue` as a request to `web`."""

    web: Web
    scheduler: Scheduler
    request: WebRequest

    async def submit(self, job: Job, sent_by: Callable[[str], None]) -> Receipt:
        sent_by(CLIENT)
        request, self.web.senders = filled(self.request, job.names), self.web.senders + 1
        for attempt in range(1, CLIENT_ATTEMPTS + 1):
            status = (reply := await self.web.send(CLIENT, request)).status
            final = status and status < 500 and status not in (408, 429)
            if final or not self.request.retry or attempt == CLIENT_ATTEMPTS:
                break
            await self.scheduler.until(never, CLIENT_PAUSE * 2 ** (attempt - 1))
        self.web.senders -= 1
        # A form is answered with 302 or 303. Any other redirect asks for the request again.
        if status and (status < 300 or status in (302, 303)):
            return Receipt("accepted", 0, _names_in(reply.body))
        said = f"{status}: {' '.join(reply.body.split())[:500]}" if status else reply.body
        trouble = self.web.trouble(
            redact(f"did not accept {request.method} {request.path} ({said})")
        )
        return Receipt("rejected" if final else "unknown", status or -1, {}, str(trouble))


def _names_in(text: str) -> dict[str, str]:
    """The plain values of a JSON object, if that is what the text is."""
    try:
        printed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    values = printed.items() if isinstance(printed, dict) else ()
    return {name: str(value) for name, value in values if type(value) in (str, int)}
