"""Holds the operation at which the armed fault is to land."""

from collections.abc import Callable
from dataclasses import dataclass

from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.faults.kinds import KINDS
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import Injection, Point
from crashsweep.relay.connection import Connection


@dataclass(frozen=True)
class HeldOperation:
    injection: Injection
    connection: Connection
    sent: Sent
    # How many operations the job had made by then.
    progress: int


class Trigger:
    def __init__(self, now: Callable[[], float], writer: HistoryWriter) -> None:
        self._now, self._writer = now, writer
        self._armed: Injection | None = None
        self._at_request = False
        self.held: HeldOperation | None = None
        self._held_since: dict[Connection, float] = {}
        # Calls that wait until all else sleeps, so that an idle point can come before the job ends.
        self._delayed: list[Connection] = []

    def withheld(self) -> list[tuple[Connection, float]]:
        """Each connection whose reply a fault has held or lost, and since when."""
        return [(each, since) for each, since in self._held_since.items() if each.withholding]

    def arm(self, injection: Injection | None) -> None:
        self._armed = injection
        if injection:
            fault = injection.fault
            self._at_request = fault.when == "before" or KINDS[fault.name].at_request

    def take(self) -> HeldOperation:
        assert self.held
        held, self.held = self.held, None
        return held

    def take_delayed(self) -> list[Connection]:
        delayed, self._delayed = self._delayed, []
        return delayed

    def offer_request(self, connection: Connection, sent: Sent, nth: int) -> bool:
        """Each `offer` says whether the operation is now held."""
        point = self._point if self._at_request else None
        if point and (point.shape, point.nth_sent) == (sent.key, nth):
            return self._hold(connection, sent)
        # A fault that has caught its operation is no longer armed, and has yet to fire.
        coming = self.held.injection.point if self.held else self._point
        if connection.service in CALLS and coming and coming.after_claim:
            self._delayed.append(connection)
            return True
        return False

    def offer_reply(self, connection: Connection, sent: Sent, answer: Answered, nth: int) -> bool:
        point = self._point
        if not point or (point.shape, point.reply) != (sent.key, answer.key):
            return False
        if answer.idle:
            due = point.idle and (self._writer.claimed or not point.after_claim)
        else:
            due = not self._at_request and point.nth_answered == nth
        return due and self._hold(connection, sent)

    @property
    def _point(self) -> Point | None:
        return self._armed.point if self._armed else None

    def _hold(self, connection: Connection, sent: Sent) -> bool:
        assert self._armed
        self.held = HeldOperation(self._armed, connection, sent, self._writer.progress)
        self._armed, self._held_since[connection] = None, self._now()
        return True
