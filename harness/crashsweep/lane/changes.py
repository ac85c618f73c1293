"""What each write of a clean run changes, which shows the idle points and the queue's tables."""

import re
from dataclasses import replace

from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.lane import observe
from crashsweep.lane.run import Run
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import Point
from crashsweep.model.secrets import redact
from crashsweep.model.thresholds import FINE, RECENT, WRITES_READ
from crashsweep.relay.connection import Connection


class Changes:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._contents = observe.contents(run.rig)
        self._reads = 0
        self._chores: dict[tuple[str, str], Point] = {}
        # When each idle operation first came, and those that have come again after a claim.
        self._first: dict[tuple[str, str], float] = {}
        self._recurring: set[tuple[str, str]] = set()
        self._queue: set[str] = set()
        self._claims: set[str] = set()
        # Connections whose open transaction began with a claim.
        self._claiming: set[Connection] = set()

    def chores(self) -> tuple[Point, ...]:
        """One that comes again is taken while the job is claimed, when it has the most to lose."""
        return tuple(
            replace(point, after_claim=key in self._recurring)
            for key, point in self._chores.items()
        )

    def queue(self) -> frozenset[str]:
        words = {word for text in self._claims for word in re.findall(r"\w+", text)}
        named = {
            name
            for name, place in self._contents.items()
            if re.split(r"[ .]", place["name"])[-1] in words
        }
        return frozenset(self._queue | named)

    def note(self, connection: Connection, sent: Sent, answer: Answered) -> None:
        run, message, said = self._run, sent.message, sent.description
        if connection.service in CALLS:
            self._claiming.clear()
            return
        key = sent.key, answer.key
        if answer.idle and run.now > self._first.setdefault(key, run.now) + FINE:
            self._recurring.update([key] if run.writer.claimed else [])
        unasked = sent.idle or message.kind == "push"
        if unasked and answer.jobs:
            self._claims.update(command.text for command in message.commands)
            self._claiming.add(connection)
        if message.pending:
            return
        of_queue = unasked or connection in self._claiming
        self._claiming.discard(connection)
        late = run.now > run.writer.last_moved + RECENT
        pointless = answer.idle and (late or answer.key != "data")
        if said.reads or pointless or self._reads >= WRITES_READ:
            return
        changed = self._changed()
        self._queue |= changed if of_queue else set()
        if changed and answer.idle and key not in self._chores:
            where = connection.role, connection.service, redact(said.text)
            self._chores[key] = Point(said.name, *where, *key, 1, None, formerly=said.formerly)

    def _changed(self) -> set[str]:
        self._reads += 1
        old, self._contents = self._contents, observe.contents(self._run.rig)
        names = old.keys() | self._contents.keys()
        return {name for name in names if old.get(name) != self._contents.get(name)}
