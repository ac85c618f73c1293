"""What each write of a clean run changes, which shows the idle points and the queue's tables."""

import re
from dataclasses import replace

from crashsweep.analysis.baseline.shapes import text_of
from crashsweep.analysis.baseline.traffic import Answered
from crashsweep.lane import observe as stores
from crashsweep.lane.history_writer import CALLS, Exchange
from crashsweep.lane.scheduler import Scheduler
from crashsweep.model.plan import Point
from crashsweep.model.secrets import mask
from crashsweep.model.thresholds import FINE, RECENT, WRITES_READ
from crashsweep.relay.connection import Connection


class Changes:
    def __init__(self, stage: Scheduler) -> None:
        self._stage = stage
        self._contents = stores.contents(stage.rig)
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
        named = {name for name in self._contents if re.split(r"[ .]", name)[-1] in words}
        return frozenset(self._queue | named)

    def note(self, connection: Connection, exchange: Exchange, answer: Answered) -> None:
        stage, sent, request = self._stage, exchange.sent, exchange.request
        if connection.service in CALLS:
            self._claiming.clear()
            return
        key = sent.key, answer.key
        if answer.idle and stage.now > self._first.setdefault(key, stage.now) + FINE:
            self._recurring.update([key] if stage.recorder.claimed else [])
        claim = sent.idle and bool(answer.jobs)
        if claim:
            self._claims.update(command.text for command in request.commands)
            self._claiming.add(connection)
        if request.pending:
            return
        of_queue = sent.idle or connection in self._claiming
        self._claiming.discard(connection)
        late = stage.now > stage.recorder.last_moved + RECENT
        pointless = answer.idle and (late or answer.key != "data")
        if sent.shape.reads or pointless or self._reads >= WRITES_READ:
            return
        changed = self._changed()
        self._queue |= changed if of_queue else set()
        if changed and answer.idle and key not in self._chores:
            role, text = (
                stage.recorder.roles[connection.process],
                text_of(connection.service, request),
            )
            name = sent.shape.name
            self._chores[key] = Point(name, role, connection.service, mask(text), *key, 1, None)

    def _changed(self) -> set[str]:
        self._reads += 1
        old, self._contents = self._contents, stores.contents(self._stage.rig)
        names = old.keys() | self._contents.keys()
        return {name for name in names if old.get(name) != self._contents.get(name)}
