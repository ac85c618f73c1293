"""Watches the relay: pairs each call with its reply, and makes operations of the job's traffic."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from crashsweep.analysis.baseline.jobs import task_in
from crashsweep.analysis.baseline.traffic import Answered, Classifier, Sent
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.jobs import Jobs
from crashsweep.lane.sandbox import Sandbox
from crashsweep.lane.trigger import Trigger
from crashsweep.model.errors import CannotRun
from crashsweep.model.exchange import CALLS, Message, Reply
from crashsweep.model.history import Operation
from crashsweep.model.plan import SETUP
from crashsweep.model.secrets import redact
from crashsweep.model.thresholds import REAL_DIRECTLY, REPEATS_OF_NONE
from crashsweep.relay.callers import Callers
from crashsweep.relay.connection import Connection
from crashsweep.wire.framer import WireError


class Listener:
    """A run's script, as the traffic tells it."""

    def opened(self, connection: Connection) -> None: ...
    def dropped(self, connection: Connection) -> None: ...
    def sent(self, connection: Connection, sent: Sent) -> None: ...
    def answered(self, connection: Connection, sent: Sent, answer: Answered) -> None: ...


@dataclass(frozen=True, slots=True)
class _Awaited:
    sent: Sent
    at: float
    # Its place among requests of its shape. A push has none, since nobody asked for it.
    nth: int | None
    # How many faults had fired, and how many operations had been recorded, when it was sent.
    faults: int
    progress: int
    callers: tuple[str, ...] | None


@dataclass(frozen=True)
class Repeats:
    """How often one operation is recorded, since the last fault, before it counts as idle."""

    # A stuck job can renew its lease for ever. That must not keep time from passing.
    of_a_job: float
    # Nor must housekeeping that the idle run happened not to show.
    anonymous: float
    # The clean run's count of each shape, which is well within the limit.
    clean: Counter[str] = field(default_factory=Counter)
    # As in `Baseline`.
    recurring: frozenset[tuple[str, str]] = frozenset()

    def limit(self, shape: str, *, owned: bool) -> float:
        return max(self.of_a_job if owned else self.anonymous, 3 * self.clean[shape])


class Traffic:
    def __init__(
        self,
        sandbox: Sandbox,
        classifier: Classifier,
        repeats: Repeats,
        jobs: Jobs,
        writer: HistoryWriter,
        trigger: Trigger,
        tracer: Callers | None,
    ) -> None:
        self._tracer = tracer
        # Of every kind, those of `setup` and idle ones included.
        self.messages = 0
        self._sandbox, self._classifier, self._repeats = sandbox, classifier, repeats
        self._jobs, self._writer, self._trigger = jobs, writer, trigger
        self._listener = Listener()
        self.services: set[str] = set()
        self.connected: set[str] = set()
        # An operation that an idle worker does not have was only counted.
        self.folded_repeats = False
        # The requests to a store, by process and shape, and the errors that each service has given.
        self.requests: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.errors: Counter[str] = Counter()
        self.last_sent: dict[str, tuple[Connection, Sent]] = {}
        # Each connection's unanswered calls by id, and the jobs of each open transaction.
        self._awaited: dict[Connection, dict[int, _Awaited]] = {}
        self._transactions: dict[Connection | str, tuple[int, ...]] = {}
        self._sent: Counter[str] = Counter()
        self._answered: Counter[tuple[str, str]] = Counter()
        self._faults = 0
        # The last operation, and how many steps the clock had taken by then.
        self._last: tuple[Operation, int] | None = None

    def waiting(self) -> list[tuple[Connection, float]]:
        """Each connection with a call unanswered, and since when."""
        return [(c, next(iter(calls.values())).at) for c, calls in self._awaited.items() if calls]

    def unanswered(self) -> float:
        """How long the oldest request to a store has waited."""
        now, waiting = self._sandbox.elapsed(), self.waiting()
        return max((now - since for c, since in waiting if c.service not in CALLS), default=0)

    def writing(self) -> dict[str, str]:
        """By store, the shape of a write of the job's that may have been made, unanswered."""
        return {
            connection.service: each.sent.key
            for connection, calls in self._awaited.items()
            for each in calls.values()
            if not (each.sent.idle or each.sent.description.reads or each.sent.message.pending)
        }

    def report_to(self, listener: Listener) -> None:
        self._listener = listener

    def count_afresh(self) -> None:
        """A fault has fired: the points of the next one are counted from here."""
        self._faults += 1
        self._sent.clear()
        self._answered.clear()

    def opened(self, connection: Connection) -> None:
        self.connected.add(connection.process)
        if connection.role != SETUP:
            self._awaited[connection] = {}
        self._listener.opened(connection)

    def closed(self, connection: Connection) -> None:
        self._awaited.pop(connection, None)
        self._transactions.pop(connection, None)
        if connection.dropped and connection.service not in CALLS:
            self._listener.dropped(connection)

    def defer(self, connection: Connection) -> None:
        self._trigger.deferred.append(connection)

    def garbled(self, connection: Connection, error: WireError) -> None:
        raise CannotRun(
            f"the relay cannot follow {connection.process}'s connection to {connection.service}: "
            f"{redact(str(error))}"
        )

    def sending(self, connection: Connection, message: Message) -> bool:
        self.messages += 1
        if connection not in self._awaited:
            return False
        if connection.service in CALLS:
            # A record that is an effect must keep its place among the calls.
            self._sandbox.catch_up()
        sent = self._classified(connection, message)
        self._listener.sent(connection, sent)
        if connection.service not in CALLS:
            self.requests[connection.process][sent.key] += 1
        self._writer.count_request(connection.process, sent.key)
        self._sent[sent.key] += 1
        callers = self._tracer.of(connection.client_port) if self._tracer else None
        self._awaited[connection][message.id] = self._awaiting(sent, self._sent[sent.key], callers)
        return self._trigger.offer_request(connection, sent, self._sent[sent.key])

    def answered(self, connection: Connection, message: Message, reply: Reply) -> bool:
        if connection not in self._awaited:
            return False
        if message.kind == "push":
            awaited = self._awaiting(self._classified(connection, message), None)
        else:
            awaited = self._awaited[connection].pop(message.id)
        sent, reply = awaited.sent, reply.without_secrets()
        if reply.kind == "void":
            self._sent[sent.key] -= awaited.faults == self._faults
            return False
        self._jobs.overhear(connection.process, connection.role, sent.description, reply)
        call = self._sandbox.ledger.calls[reply.call - 1] if reply.call else None
        answer = self._classifier.take_reply(sent, reply, self._jobs.all, call)
        owner = message.session or connection
        touched = answer.jobs or self._transactions.get(owner, ())
        self._transactions[owner] = touched if message.pending else ()
        self.errors[connection.service] += reply.kind == "error"
        self._listener.answered(connection, sent, answer)
        if answer.idle:
            self._writer.fold(connection.process)
            return self._trigger.offer_reply(connection, sent, answer, 0)
        self._answered[sent.key, answer.key] += 1
        nth = self._answered[sent.key, answer.key]
        limit = self._repeats.limit(sent.key, owned=bool(answer.jobs))
        if nth > limit and connection.service not in CALLS:
            self.folded_repeats = True
            self._writer.fold(connection.process)
            return False
        operation = self._operation(connection, awaited, reply, answer)
        self._last = operation, self._sandbox.clock.steps
        fresh = nth <= max(REPEATS_OF_NONE, self._repeats.clean[sent.key]) and not operation.reads
        news = nth == 1 or (sent.key, answer.key) not in self._repeats.recurring
        self._writer.add(
            operation, news=news, moves=news and (fresh or connection.service in CALLS)
        )
        return self._trigger.offer_reply(connection, sent, answer, nth)

    def _classified(self, connection: Connection, message: Message) -> Sent:
        role, service = connection.role, connection.service
        message = message.without_secrets()
        self.services.add(service)
        said, jobs = connection.dialect.describe(service, message), self._jobs.all
        transaction = self._transactions.get(message.session or connection, ())
        sent = self._classifier.take_message(role, service, message, said, jobs, transaction)
        self.last_sent[sent.key] = connection, sent
        return sent

    def _awaiting(
        self, sent: Sent, nth: int | None, callers: tuple[str, ...] | None = None
    ) -> _Awaited:
        return _Awaited(
            sent, self._sandbox.elapsed(), nth, self._faults, self._writer.progress, callers
        )

    def _operation(
        self, connection: Connection, awaited: _Awaited, reply: Reply, answer: Answered
    ) -> Operation:
        sent, now = awaited.sent, self._sandbox.elapsed()
        said, message, directly = sent.description, sent.message, False
        if self._last and message.kind != "push":
            last, steps = self._last
            soon = steps == self._sandbox.clock.steps and now - last.at < REAL_DIRECTLY
            directly = soon and last.process == connection.process
        name = said.name
        if len(message.commands) == 1 and not message.closes:
            better = connection.dialect.named_by_reply(message.commands[0], reply)
            name = f"{connection.service} {better}" if better else name
        if sent.idle and answer.jobs and (task := task_in(reply, name)):
            name = f"{name} ({task})"
        call = self._sandbox.ledger.calls[reply.call - 1] if reply.call else None
        hooked = any(call.route == hook.after for hook in self._sandbox.webhooks) if call else False
        return Operation(
            at=now,
            process=connection.process,
            role=connection.role,
            service=connection.service,
            name=name,
            text=redact(said.text),
            outcome=redact(reply.summary[:200]),
            shape=sent.key,
            reply=answer.key,
            nth_sent=None if sent.idle or awaited.faults != self._faults else awaited.nth,
            jobs=answer.jobs,
            call=reply.call,
            reads=said.reads,
            pending=message.pending,
            follows=directly and awaited.progress == self._writer.progress,
            locks=said.locks,
            kind=message.kind,
            closes=message.closes,
            names_job=bool(sent.jobs),
            routine=sent.routine,
            submits=self._jobs.submits(connection.role),
            source=awaited.callers[0] if awaited.callers else "",
            callers=None if awaited.callers is None else " ".join(awaited.callers),
            by_driver=said.by_driver and not answer.jobs,
            calls_back=hooked and call is not None and call.outcome == "effect",
            streams=call is not None and call.streamed,
            plain=said.plain or said.name,
            asked=said.name,
        )
