"""The parts of one run, joined. They live from the stores' restore until its script ends."""

from collections.abc import Sequence
from typing import Self

from crashsweep.analysis.baseline.traffic import Classifier
from crashsweep.clock.clock import Activity
from crashsweep.faults.context import Steps
from crashsweep.lane import observe
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.job_source import CommandSource, JobSource, RequestSource
from crashsweep.lane.jobs import Jobs
from crashsweep.lane.sandbox import Sandbox
from crashsweep.lane.scheduler import Scheduler, ScriptHooks
from crashsweep.lane.traffic import Repeats, Traffic
from crashsweep.lane.trigger import Trigger
from crashsweep.lane.web import Web
from crashsweep.lane.webhooks import Webhooks
from crashsweep.model.errors import CannotRun, CrashsweepError
from crashsweep.model.history import Action, ActionKind, History, Job, Moment
from crashsweep.model.plan import WEB
from crashsweep.model.target import Case, Webhook, WebRequest
from crashsweep.provider.stripe import events as stripe
from crashsweep.system.filetrace import FileTrace
from crashsweep.system.sockets import LOOPBACK
from crashsweep.workers.launcher import Warmth
from crashsweep.workers.supervisor import Names, Supervisor

LONGEST_START = 60.0


class Run:
    def __init__(
        self,
        sandbox: Sandbox,
        case: Case,
        classifier: Classifier,
        repeats: Repeats,
        computing: float = 0,
        earlier: History | None = None,
        *,
        tracing: bool = False,
        warmth: Warmth = "cold",
        enqueuer: Warmth = "cold",
        ids: list[Job] | None = None,
    ) -> None:
        """`computing` is added to the target's limit. The run goes on from `earlier`, if given.

        With `tracing`, each operation has the line of the app that sent it. Jobs take their `ids`
        from earlier runs, if given, since a copy of the enqueuer has one in its command.
        """
        self._tracer = sandbox.callers if tracing else None
        self._own = {**sandbox.target.env, **case.env}
        self.sandbox, self.case, self.classifier = sandbox, case, classifier
        self.horizon, self.copied = sandbox.config.horizon, earlier is not None
        target = sandbox.target
        self.writer = HistoryWriter(
            sandbox.elapsed, sandbox.ledger, earlier.events if earlier else ()
        )
        self.jobs = Jobs(classifier.profile.tokens, earlier.jobs if earlier else (), ids)
        sandbox.ledger.jobs = self.jobs.all
        self.trigger = Trigger(sandbox.elapsed, self.writer)
        self.traffic = Traffic(
            sandbox, classifier, repeats, self.jobs, self.writer, self.trigger, self._tracer
        )
        self.relay = sandbox.relay(self.traffic)
        self.supervisor = Supervisor(
            target,
            sandbox.launcher,
            self._surroundings,
            sandbox.elapsed,
            self.writer,
            sandbox.clock.wall,
            warmth,
            self._tracer.env if self._tracer else None,
            enqueuer,
        )
        self.supervisor.preparing = sandbox.confinement.preparation
        patience, owners = target.limits.computing + computing, self.supervisor.owners
        activity = Activity(
            patience,
            self.writer,
            lambda: sandbox.provider.busy,
            owners,
            self.relay.pulse,
            self.traffic.unanswered,
        )
        self.scheduler = Scheduler(
            sandbox.clock,
            sandbox.elapsed,
            activity,
            self.supervisor,
            self.trigger,
            sandbox.catch_up,
        )
        self.web = Web(sandbox, self.supervisor, self.scheduler, self.writer.add)
        self.webhooks = Webhooks(sandbox, self.scheduler, self.web, self._webhook_secret)
        self.source: JobSource = (
            RequestSource(self.web, self.scheduler, how)
            if isinstance(how := case.enqueue or target.enqueue, WebRequest)
            else CommandSource(self.supervisor, self.scheduler, how)
        )

    @property
    def now(self) -> float:
        return self.sandbox.elapsed()

    @property
    def quiet(self) -> float:
        return self.now - self.writer.last_news

    def end_by(self, horizon: float) -> None:
        self.horizon = min(self.horizon, horizon)

    def history(self, name: str) -> History:
        jobs, events = tuple(self.jobs.all), self.writer.so_far()
        clock, now = self.sandbox.clock, self.now
        about = name, self.case.name, clock.name, self.horizon
        return History(*about, jobs, events, now, began=clock.wall() - now)

    def play(self, script: ScriptHooks, steps: Steps) -> None:
        self.traffic.report_to(script)
        self.scheduler.play(script, steps)

    def trace_files(self) -> FileTrace:
        """Those that its processes look at, from now on."""
        trace = FileTrace()
        self.supervisor.preparing = lambda env: self.sandbox.confinement.preparation(env, trace)
        return trace

    def act(self, process: str, text: str, kind: ActionKind = "") -> None:
        self.writer.add(Action(self.now, process, text, kind))

    def observe(self, moment: Moment, jobs: Sequence[Job] | None = None) -> None:
        self.sandbox.catch_up()
        self.writer.add(observe.observation(self.sandbox, jobs or self.jobs.all, moment, self._own))

    def logs(self) -> dict[str, str]:
        return {name: process.log() for name, process in self.supervisor.processes.items()}

    async def start_web(self) -> None:
        """Return once it listens, if the target has one."""
        if not self.sandbox.target.web:
            return
        self.supervisor.start_web()
        if self.sandbox.webhooks:
            self.scheduler.start(self.webhooks.serve())
        ended = self.supervisor.ended
        await self.scheduler.until(
            lambda: self.supervisor.ended > ended or self.web.listening(), LONGEST_START
        )
        if self.supervisor.ended > ended:
            raise self.web.trouble("ended before it listened on {web_port}")
        if not self.web.listening():
            raise self.web.trouble("does not listen on {web_port}, which is also in PORT")

    async def enqueue(self, index: int, *, may_fail: bool = False, again: bool = False) -> None:
        job = self.jobs.all[index]
        receipt = await self.source.submit(job, lambda name: self.jobs.sent_by(name, index))
        if receipt.outcome != "accepted" and not may_fail:
            raise CannotRun(receipt.trouble)
        self.jobs.submitted(
            index, receipt.names, job.status if again else receipt.status, again=again
        )
        self.supervisor.replace_now()

    async def enqueue_probe(self, *, may_fail: bool = False) -> None:
        """A later job, which shows whether a worker still works."""
        self.act("harness", "another job is enqueued", "probe")
        await self.enqueue(self.jobs.make(1, probe=True)[0], may_fail=may_fail)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Whatever the worker seemed to do, a fault of the sandbox or of a fake is told first."""
        try:
            if error is None or isinstance(error, CrashsweepError):
                self.sandbox.check()
        finally:
            self.scheduler.close()
            self.supervisor.close()
            self.web.close()
            self.relay.close()
            self.sandbox.reap()

    def _surroundings(self, name: str, role: str, names: Names) -> tuple[Names, Names]:
        more: dict[str, str] = {}
        if self.sandbox.target.web:
            port = str(self.web.port_for(name, role))
            names = {**names, "web_port": port, "web_url": f"http://{LOOPBACK}:{port}"}
            more = {"PORT": port} if role == WEB and "PORT" not in self._own else {}
        env, names = self.sandbox.surroundings(self.relay.open_ports(name, role), self._own, names)
        return env | more, names

    def _webhook_secret(self, hook: Webhook) -> str:
        web = next(p for p in self.supervisor.processes.values() if p.launch.role == WEB)
        return hook.secret or web.launch.env.get(stripe.SECRET_VARIABLE, stripe.SECRET)
