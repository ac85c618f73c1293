"""The `FaultContext` of a real run."""

import math
from collections.abc import Awaitable, Callable

from crashsweep.faults.context import Condition, Steps
from crashsweep.faults.kinds import DURATIONS, KINDS
from crashsweep.lane.peer import Peer
from crashsweep.lane.run import Run
from crashsweep.lane.scheduler import never
from crashsweep.lane.trigger import HeldOperation
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import ActionKind, JobStatus
from crashsweep.provider.ledger import Failure
from crashsweep.relay.relay import SlowLink


class LiveFault:
    def __init__(
        self,
        run: Run,
        baseline: Baseline,
        held: HeldOperation,
        job_status: Callable[[], JobStatus | None],
        doubt: Callable[[str], None],
    ) -> None:
        self._run, self._baseline, self._job_status, self._doubt = run, baseline, job_status, doubt
        self.fault, self.connection = held.injection.fault, held.connection
        self.process = run.supervisor.processes[held.connection.process]
        self.grace, self.horizon = run.rig.target.grace, run.horizon
        self.commits = held.sent.message.closes == "COMMIT"
        self._service, name = held.connection.service, self.fault.name
        usual = {**DURATIONS, **run.rig.target.durations}.get(KINDS[name].lasts_as or name, 0)
        self.duration = self.fit(usual if self.fault.duration is None else self.fault.duration)

    @property
    def now(self) -> float:
        return self._run.now

    @property
    def quiet(self) -> float:
        return self._run.quiet

    @property
    def calls(self) -> int:
        return len(self._run.rig.ledger.calls)

    @property
    def errors(self) -> int:
        return self._run.traffic.errors[self._service]

    def job_status(self) -> JobStatus | None:
        return self._job_status()

    def fit(self, seconds: float) -> float:
        short = self._run.rig.real and seconds < math.inf
        return min(seconds, self.horizon / 2) if short else seconds

    def say(self, text: str, kind: ActionKind = "") -> None:
        self._run.act(self.connection.process, text, kind)

    def doubt(self, why: str) -> None:
        self._doubt(why)

    def settle(self) -> None:
        self._run.scheduler.settle()

    def sleep(self, seconds: float) -> Awaitable[bool]:
        return self.until(never, seconds)

    def until(self, condition: Condition, limit: float) -> Awaitable[bool]:
        return self._run.scheduler.until(condition, limit)

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        self._run.rig.clock.later(seconds, action)

    def alongside(self, steps: Steps) -> Awaitable[bool]:
        return self._run.scheduler.start(steps)

    async def run_peer(self, limit: float, enough: Condition) -> None:
        if why := await Peer(self._run, self._baseline, self.process).compete(limit, enough):
            self.doubt(why)

    def kill(self) -> None:
        self._run.supervisor.kill(self.process)

    def refuse_connections(self, refuse: bool) -> None:
        (self._run.relay.take_down if refuse else self._run.relay.bring_up)(self._service)

    def refuse_writes(self, refuse: bool) -> None:
        self._run.relay.standby(self._service, refuse)
        self._run.rig.refuse_writes(self._service, refuse)

    def crash_store(self, *, keep_data: bool) -> None:
        self._run.rig.crash(self._service, keep_data=keep_data)

    def recover_store(self) -> None:
        self._run.rig.recover(self._service)

    def slow_down(self, delay: float) -> Callable[[], None]:
        link = SlowLink(delay, self._run.rig.clock)
        self._run.relay.slow_down(self.connection.process, link)
        return link.heal

    def fail_next(self, status: int, *, acts: bool = False, retry_after: int | None = None) -> None:
        self._run.rig.ledger.fail_next(Failure(status, acts, retry_after))

    def fail_always(self, status: int) -> None:
        self._run.rig.ledger.fail_always(Failure(status))
