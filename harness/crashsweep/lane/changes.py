"""What each write of a clean run changes, which shows the idle points and whose each column is."""

import re
from dataclasses import replace

from crashsweep.analysis.baseline.tables import plain
from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.analysis.baseline.writers import differences
from crashsweep.lane import observe
from crashsweep.lane.run import Run
from crashsweep.model.baseline import ROWS, Change, Writer
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import WEB, Point
from crashsweep.model.secrets import redact
from crashsweep.model.thresholds import FINE, RECENT, WRITES_READ
from crashsweep.relay.connection import Connection


class Changes:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._contents = self._enqueued = self._seen = observe.contents(run.sandbox)
        self._idle = set(map(plain, run.classifier.profile.places))
        self._reads = 0
        self.made: list[Change] = []
        self._idle_writes: dict[tuple[str, str], Point] = {}
        # Whether each idle write with an empty reply changed a store; and the shapes of the claims.
        self._mute: dict[tuple[str, str], bool] = {}
        self._claims: set[str] = set()
        # When each idle operation first came, and those that have come again after a claim.
        self._first: dict[tuple[str, str], float] = {}
        self._recurring: set[tuple[str, str]] = set()
        # The tables and keys that a claim has changed or named, and the words of the claims.
        self.queue: set[str] = set()
        self._words: set[str] = set()
        # Connections and sessions whose open transaction began with a claim.
        self._claiming: set[Connection | str] = set()
        # Since its claim, the job has written only where the queue does; or not at all.
        self._opening = self._only_looked = False
        # The store whose poll has only said that there is work, which the next read may bring.
        self._has_work: str | None = None

    def idle_writes(self) -> tuple[Point, ...]:
        """One that comes again is taken while the job is claimed, when it has the most to lose."""
        return tuple(
            replace(point, after_claim=key in self._recurring)
            for key, point in self._idle_writes.items()
        )

    def mute_writes(self) -> frozenset[tuple[str, str]]:
        changing = (key for key, changed in self._mute.items() if changed)
        return frozenset(key for key in changing if key[0] not in self._claims)

    def note(self, connection: Connection, sent: Sent, answer: Answered) -> None:
        run, message, said = self._run, sent.message, sent.description
        if connection.service in CALLS:
            if not answer.idle:
                self._claiming, self._opening = set(), False
            return
        key, owner = (sent.key, answer.key), message.session or connection
        if answer.idle and run.now > self._first.setdefault(key, run.now) + FINE:
            self._recurring.update([key] if run.writer.claimed else [])
        fetches = said.reads and not sent.jobs and self._has_work == connection.service
        unasked = sent.idle or message.kind == "push" or (fetches and bool(answer.jobs))
        if not answer.idle:
            only_said = sent.idle and said.reads and not (answer.jobs or run.writer.claimed)
            self._has_work = connection.service if only_said else None
        if unasked and answer.jobs:
            self._words.update(
                word for c in message.commands for word in re.findall(r"\w+", c.text)
            )
            self._claiming.add(owner)
            self._claims.add(sent.key)
            self._opening = self._only_looked = True
        if message.pending:
            return
        claims = owner in self._claiming
        self._claiming.discard(owner)
        late = run.now > run.writer.last_moved + RECENT
        pointless = answer.idle and (late or answer.key != "data")
        if pointless and not (late or said.reads or key in self._mute):
            self._mute[key] = self._glance()
        if (said.reads and not claims) or pointless:
            return
        by: Writer = "webhook" if connection.role == WEB else "opening" if self._opening else "job"
        changed = self._read(sent.key, "queue" if unasked else by, claims=claims)
        if changed and answer.idle and key not in self._idle_writes:
            where = connection.role, connection.service, redact(said.text)
            self._idle_writes[key] = Point(said.name, *where, *key, 1, None)

    def finish(self) -> None:
        """The writes that were not worth a look are an idle worker's."""
        self._read("", "queue", claims=False)

    def _glance(self) -> bool:
        """It leaves each change to the next read, since a claim may be under way."""
        old, self._seen = self._seen, observe.contents(self._run.sandbox)
        return any(self._is_idle(name) for name, _ in differences(old, self._seen))

    def _is_idle(self, place: str) -> bool:
        return place not in self._enqueued and plain(place) in self._idle

    def _read(self, shape: str, by: Writer, *, claims: bool) -> bool:
        if self._reads >= WRITES_READ:
            return False
        self._reads += 1
        run, old = self._run, self._contents
        new = self._contents = self._seen = observe.contents(run.sandbox)
        now = run.sandbox.clock.wall()
        changed = dict(differences(old, new, (now - run.horizon, now + run.horizon)))
        # What another thread of the job is writing just now must not pass for the queue's.
        for store, theirs in run.traffic.writing().items() if by == "queue" and not claims else ():
            for name in [name for name in changed if name.startswith(f"{store} ")]:
                whose: Writer = "opening" if self._opening else "job"
                self._keep(name, theirs, whose, changed.pop(name))
        named = (n for n, each in new.items() if re.split(r"[ .]", each["name"])[-1] in self._words)
        self.queue |= {*named, *(changed if claims else ())}
        if self._only_looked and by == "opening":
            # A claim in two steps reads a job, and then marks what `enqueue` has stored.
            self.queue |= {n for n in changed if n in self._enqueued and ROWS not in changed[n]}
        # An idle write that was not worth a look must not pass for the claim's.
        took = claims and not all(map(self._is_idle, changed))
        self._only_looked &= not (took or (changed and by != "queue"))
        self._opening &= by == "queue" or self.queue.issuperset(changed)
        for name, columns in changed.items():
            self._keep(name, shape, by, columns)
        return old != new

    def _keep(self, name: str, shape: str, by: Writer, columns: dict[str, float | None]) -> None:
        fleeting = self._contents[name]["fleeting"] if name in self._contents else None
        self.made.append(Change(name, shape, by, columns, fleeting))
