"""Turns the relay's traffic into a history, and springs the trap at a fault's point."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from crashsweep.analysis.baseline import traffic
from crashsweep.analysis.baseline.habits import Habit, habit_of
from crashsweep.analysis.baseline.jobs import learn, tokens
from crashsweep.analysis.baseline.shapes import text_of
from crashsweep.lane.rig import Rig
from crashsweep.model.baseline import IdleProfile
from crashsweep.model.exchange import Reply, Request
from crashsweep.model.history import Event, Idle, Job, Operation
from crashsweep.model.plan import ENQUEUE, Injection
from crashsweep.model.secrets import mask
from crashsweep.model.thresholds import REAL_DIRECTLY, REPEATS_OF_NONE
from crashsweep.relay.connection import Connection
from crashsweep.wire.framer import WireError

SETUP = "setup"
MAX_EVENTS = 100_000
CALLS = ("provider", "mail")


class Unclear(Exception):
    """The run cannot be judged. The message says why."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request that awaits its reply."""

    request: Request
    sent: traffic.Sent
    at: float
    nth: int
    # How many faults had fired, and how many operations had been recorded, when it was sent.
    faults: int
    progress: int


@dataclass
class Line:
    """What is known of one connection."""

    waiting: deque[Exchange] = field(default_factory=deque)
    transaction: tuple[int, ...] = ()


@dataclass(frozen=True)
class Catch:
    """An operation that is being held."""

    injection: Injection
    connection: Connection
    request: Request
    operation: str
    progress: int


@dataclass(frozen=True)
class Repeats:
    """How often one operation is recorded, since the last fault, before it counts as idle."""

    # A stuck job can renew its lease for ever. That must not keep time from passing.
    of_a_job: float
    # Nor must housekeeping that the idle run happened not to show.
    anonymous: float
    # The clean run's count of each shape, which is well within the limit.
    clean: Counter[str] = field(default_factory=Counter)

    def limit(self, shape: str, *, owned: bool) -> float:
        return max(self.of_a_job if owned else self.anonymous, 3 * self.clean[shape])


class HistoryWriter:
    def __init__(
        self, rig: Rig, idle_profile: IdleProfile, repeats: Repeats, *, learning: bool
    ) -> None:
        self._rig, self.idle_profile = rig, idle_profile
        self._repeats, self._learning = repeats, learning
        self.events: list[Event] = []
        self.jobs: list[Job] = []
        self.roles: dict[str, str] = {}
        # The job that each enqueuer is making.
        self.making: dict[str, int] = {}
        self.services: set[str] = set()
        self.connected: set[str] = set()
        self.on_traffic: Callable[[str], None] | None = None
        self.on_answer: Callable[[Connection, Exchange, traffic.Answered], None] | None = None
        self.armed: Injection | None = None
        self.at_request = False
        self.caught: Catch | None = None
        # Calls that wait until all else sleeps, so that an idle point can come before the job ends.
        self.delayed: list[Connection] = []
        # Operations of the job, idle operations, and the time at which anything last happened.
        self.progress = self.polls = 0
        self.last_news = rig.elapsed()
        # Reads and renewals are news, but do not move the job.
        self.last_moved = rig.elapsed()
        # How often a process has sent its most frequent request since then.
        self.polls_since_moved = 0
        # The steps that the clock has taken.
        self.steps = 0
        # An operation that an idle worker does not have was only counted.
        self.folded_repeats = False
        # While it is a set, each request with no job's id is put in it.
        self.habits: set[Habit] | None = None
        # The requests to a store, by process and shape, and the errors that each store has given.
        self.requests: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.errors: Counter[str] = Counter()
        # What looks like an id in the traffic of a later job's enqueuer.
        self.echoed: set[str] = set()
        self.last_talker = ""
        self.operations_by: Counter[str] = Counter()
        self._lines: dict[Connection, Line] = {}
        self._sprung: dict[Connection, float] = {}
        self._sent: Counter[str] = Counter()
        self._answered: Counter[tuple[str, str]] = Counter()
        self._folded: dict[str, Idle] = {}
        self._faults = self._calls = 0
        self._last: Operation | None = None
        self._last_step = 0
        self._since_moved: Counter[tuple[str, str]] = Counter()
        self.claimed = False

    def add(self, event: Event, *, moves: bool = True) -> None:
        self.flush()
        self.events.append(event)
        self.last_news = self._rig.elapsed()
        if moves:
            self.last_moved, self.polls_since_moved = self.last_news, 0
            self._since_moved.clear()
        if len(self.events) > MAX_EVENTS:
            raise Unclear(f"the history passed the limit of {MAX_EVENTS:,} events")

    def flush(self) -> None:
        self.events += self._folded.values()
        self._folded.clear()
        calls = self._rig.ledger.calls[self._calls :]
        self._calls += len(calls)
        self.events += calls

    def count_afresh(self) -> None:
        """A fault has fired: the points of the next one are counted from here."""
        self._faults += 1
        self._sent.clear()
        self._answered.clear()

    def waiting(self) -> list[tuple[Connection, float]]:
        """Each connection with a request unanswered, and since when."""
        asked = [(c, line.waiting[0].at) for c, line in self._lines.items() if line.waiting]
        return asked + [(c, since) for c, since in self._sprung.items() if c.withholding]

    def opened(self, connection: Connection) -> None:
        self.connected.add(connection.process)
        if self.roles[connection.process] != SETUP:
            self._lines[connection] = Line()
        if self.on_traffic:
            self.on_traffic(connection.process)

    def closed(self, connection: Connection) -> None:
        self._lines.pop(connection, None)

    def garbled(self, connection: Connection, error: WireError) -> None:
        raise Unclear(
            f"the relay cannot follow {connection.process}'s connection to {connection.service}: "
            f"{error}"
        )

    def sending(self, connection: Connection, request: Request) -> bool:
        if (line := self._lines.get(connection)) is None:
            return False
        role, service = self.roles[connection.process], connection.service
        self.services.add(service)
        sent = traffic.classify_request(
            role, service, request, self.jobs, self.idle_profile, line.transaction
        )
        if self._learning:
            traffic.learn_request(self.idle_profile, sent, request)
        elif self.on_traffic and not sent.idle:
            self.on_traffic(connection.process)
        self._count(connection, sent, request)
        self._sent[sent.key] += 1
        nth = self._sent[sent.key]
        line.waiting.append(
            Exchange(request, sent, self._rig.elapsed(), nth, self._faults, self.progress)
        )
        point = self.armed.point if self.armed and self.at_request else None
        if point and point.shape == sent.key and point.nth_sent == nth:
            return self._spring(connection, request)
        # A fault that has caught its operation is no longer armed, and has yet to fire.
        coming = self.caught.injection if self.caught else self.armed
        if service in CALLS and coming and coming.point and coming.point.after_claim:
            self.delayed.append(connection)
            return True
        return False

    def answered(self, connection: Connection, request: Request, reply: Reply) -> bool:
        if (line := self._lines.get(connection)) is None:
            return False
        while (exchange := line.waiting.popleft()).request is not request:
            pass
        sent, process = exchange.sent, connection.process
        if reply.kind == "void":
            self._sent[sent.key] -= exchange.faults == self._faults
            return False
        if (index := self.making.get(process)) is not None:
            others = {id_ for job in self.jobs for id_ in job.ids}
            taken = self.idle_profile.tokens | others
            self.jobs[index] = learn(self.jobs[index], connection.service, request, reply, taken)
            self.echoed.update(tokens(request, reply) if self.jobs[index].probe else ())
        answer = traffic.classify_reply(sent, reply, self.jobs, self.idle_profile)
        line.transaction = (answer.jobs or line.transaction) if request.pending else ()
        if self._learning:
            traffic.learn_reply(self.idle_profile, sent, reply)
        self.errors[connection.service] += reply.kind == "error"
        if self.on_answer:
            self.on_answer(connection, exchange, answer)
        if answer.idle:
            self._fold(connection)
            return self._at_idle_point(sent, answer) and self._spring(connection, request)
        self._answered[sent.key, answer.key] += 1
        nth = self._answered[sent.key, answer.key]
        limit = self._repeats.limit(sent.key, owned=bool(answer.jobs))
        if nth > limit and connection.service not in CALLS:
            self.folded_repeats = True
            self._fold(connection)
            return False
        self._record(connection, exchange, reply, answer, nth)
        point = self.armed.point if self.armed and not self.at_request else None
        if point and (point.shape, point.reply, point.nth_answered) == (sent.key, answer.key, nth):
            return self._spring(connection, request)
        return False

    def _count(self, connection: Connection, sent: traffic.Sent, request: Request) -> None:
        if connection.service not in CALLS:
            self.requests[connection.process][sent.key] += 1
        self._since_moved[connection.process, sent.key] += 1
        count = self._since_moved[connection.process, sent.key]
        self.polls_since_moved = max(self.polls_since_moved, count)
        if self.habits is not None and not sent.jobs:
            self.habits.add(habit_of(sent.key, request))

    def _at_idle_point(self, sent: traffic.Sent, answer: traffic.Answered) -> bool:
        point = self.armed.point if self.armed else None
        if not point or not point.idle or (point.after_claim and not self.claimed):
            return False
        return (point.shape, point.reply) == (sent.key, answer.key)

    def _fold(self, connection: Connection) -> None:
        process = connection.process
        self.polls += 1
        self.last_talker = process
        stretch = self._folded.get(process)
        at, count = (stretch.at, stretch.count) if stretch else (self._rig.elapsed(), 0)
        self._folded[process] = Idle(at, process, count + 1)

    def _record(
        self,
        connection: Connection,
        exchange: Exchange,
        reply: Reply,
        answer: traffic.Answered,
        nth: int,
    ) -> None:
        sent, process, last = exchange.sent, connection.process, self._last
        role, now = self.roles[process], self._rig.elapsed()
        soon = last is not None and last.process == process and now - last.at < REAL_DIRECTLY
        directly = soon and self._last_step == self.steps
        self._last_step = self.steps
        self._last = Operation(
            at=now,
            process=process,
            role=role,
            service=connection.service,
            name=sent.shape.name,
            text=mask(text_of(connection.service, exchange.request)),
            outcome=mask(reply.summary[:200]),
            shape=sent.key,
            reply=answer.key,
            nth_sent=None if sent.idle or exchange.faults != self._faults else exchange.nth,
            jobs=answer.jobs,
            call=reply.call,
            reads=sent.shape.reads,
            pending=exchange.request.pending,
            follows=directly and exchange.progress == self.progress,
            locks=sent.shape.locks,
        )
        self.progress += 1
        self.operations_by[process] += 1
        self.claimed |= bool(answer.jobs) and role != ENQUEUE
        fresh = nth <= max(REPEATS_OF_NONE, self._repeats.clean[sent.key])
        self.add(self._last, moves=connection.service in CALLS or (fresh and not sent.shape.reads))

    def _spring(self, connection: Connection, request: Request) -> bool:
        assert self.armed
        operation = mask(text_of(connection.service, request))
        self.caught = Catch(self.armed, connection, request, operation, self.progress)
        self.armed = None
        self._sprung[connection] = self._rig.elapsed()
        return True
