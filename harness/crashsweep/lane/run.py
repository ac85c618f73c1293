"""The parts of one run, joined. They live from the rig's restore until the run's script ends."""

from collections.abc import Mapping
from typing import Self

from crashsweep.analysis.baseline.traffic import Classifier
from crashsweep.clock.clock import Activity
from crashsweep.faults.context import Steps
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.job_source import CommandSource, JobSource
from crashsweep.lane.jobs import Jobs
from crashsweep.lane.rig import Rig
from crashsweep.lane.scheduler import Director, Scheduler
from crashsweep.lane.traffic import Repeats, Traffic
from crashsweep.lane.trigger import Trigger
from crashsweep.model.errors import CannotRun, CrashsweepError
from crashsweep.model.history import Action, ActionKind, History
from crashsweep.model.target import Case
from crashsweep.workers.supervisor import Names, Supervisor


class Run:
    def __init__(
        self,
        rig: Rig,
        case: Case,
        classifier: Classifier,
        repeats: Repeats,
        computing: float = 0,
        earlier: History | None = None,
    ) -> None:
        """`computing` is added to the target's limit. The run goes on from `earlier`, if given."""
        self.rig, self.case, self.classifier = rig, case, classifier
        self.horizon, self.copied, target = rig.config.horizon, earlier is not None, rig.target
        self.writer = HistoryWriter(rig.elapsed, rig.ledger, earlier.events if earlier else ())
        self.jobs = Jobs(classifier.profile.tokens, earlier.jobs if earlier else ())
        self.trigger = Trigger(rig.elapsed, self.writer)
        self.traffic = Traffic(rig, classifier, repeats, self.jobs, self.writer, self.trigger)
        self.relay = rig.relay(self.traffic)
        self.supervisor = Supervisor(
            target, rig.launcher, self._surroundings, rig.elapsed, self.writer.add
        )
        patience, owners = target.limits.computing + computing, self.supervisor.owners
        activity = Activity(patience, self.writer, lambda: rig.provider.busy, owners)
        self.scheduler = Scheduler(rig.clock, rig.elapsed, activity, self.supervisor, self.trigger)
        command = case.enqueue or target.enqueue
        self.source: JobSource = CommandSource(self.supervisor, self.scheduler, command)

    @property
    def now(self) -> float:
        return self.rig.elapsed()

    @property
    def quiet(self) -> float:
        return self.now - self.writer.last_news

    def history(self, name: str) -> History:
        jobs, events = tuple(self.jobs.all), self.writer.so_far()
        clock = self.rig.clock.name
        return History(name, self.case.name, clock, self.horizon, jobs, events, self.now)

    def play(self, director: Director, steps: Steps) -> None:
        self.traffic.report_to(director)
        self.scheduler.play(director, steps)

    def act(self, process: str, text: str, kind: ActionKind = "") -> None:
        self.writer.add(Action(self.now, process, text, kind))

    async def enqueue(self, index: int, *, may_fail: bool = False, again: bool = False) -> None:
        job = self.jobs.all[index]
        receipt = await self.source.submit(job, lambda name: self.jobs.sent_by(name, index))
        if receipt.outcome != "accepted" and not may_fail:
            raise CannotRun(receipt.trouble)
        self.jobs.submitted(
            index, receipt.names, job.status if again else receipt.status, again=again
        )
        self.supervisor.replace_now()

    async def enqueue_probe(self) -> None:
        """A later job, which shows whether a worker still works."""
        self.act("harness", "another job is enqueued", "probe")
        await self.enqueue(self.jobs.make(1, probe=True)[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Whatever the worker seemed to do, a fault of the rig or of a fake is told first."""
        try:
            if error is None or isinstance(error, CrashsweepError):
                self.rig.check()
        finally:
            self.scheduler.close()
            self.supervisor.close()
            self.relay.close()
            self.rig.reap()

    def _surroundings(self, name: str, role: str, names: Names) -> tuple[Names, Names]:
        own: Mapping[str, str] = {**self.rig.target.env, **self.case.env}
        return self.rig.surroundings(self.relay.open_ports(name, role), own, names)
