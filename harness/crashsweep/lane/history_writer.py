"""A run's events as they come, with idle traffic folded, and when anything last happened."""

from collections import Counter
from collections.abc import Callable, Sequence

from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Event, Fired, Idle, Lifecycle, Operation
from crashsweep.model.plan import ENQUEUE
from crashsweep.provider.ledger import Ledger

MAX_EVENTS = 100_000


class HistoryWriter:
    def __init__(self, now: Callable[[], float], ledger: Ledger, earlier: Sequence[Event]) -> None:
        self._now, self._ledger = now, ledger
        # Up to the last that was added. Idle traffic and provider calls since then are to come.
        self.events = list(earlier)
        self._folded: dict[str, Idle] = {}
        self._calls = 0
        # The starts of scheduled runs that have yet to do anything.
        self._starts: dict[str, Lifecycle] = {}
        # The job's operations and the idle ones so far, and who made the last idle one.
        self.progress = self.polls = 0
        self.last_talker = ""
        self.operations_by: Counter[str] = Counter()
        # A worker has had the job.
        self.claimed = False
        # Reads and renewals are news, but do not move the job.
        self.last_news = self.last_moved = now()
        # How often a process has sent its most frequent request since the job moved.
        self.polls_since_moved = 0
        self._since_moved: Counter[tuple[str, str]] = Counter()

    def so_far(self) -> tuple[Event, ...]:
        return *self.events, *self._folded.values(), *self._ledger.calls[self._calls :]

    def add_if_it_acts(self, event: Lifecycle) -> None:
        self._starts[event.process] = event

    def add(self, event: Event, *, news: bool = True, moves: bool = True) -> None:
        if self._starts and isinstance(event, Operation | Fired | Lifecycle):
            self.events += filter(None, [self._starts.pop(event.process, None)])
        calls = self._ledger.calls[self._calls :]
        self.events += [*self._folded.values(), *calls, event]
        self._folded.clear()
        self._calls += len(calls)
        self.last_news = self._now() if news else self.last_news
        if moves:
            self.last_moved, self.polls_since_moved = self.last_news, 0
            self._since_moved.clear()
        if isinstance(event, Operation):
            self.progress += 1
            self.operations_by[event.process] += 1
            self.claimed |= bool(event.jobs) and event.role != ENQUEUE and not event.submits
        if len(self.events) > MAX_EVENTS:
            raise CannotRun(f"the history passed the limit of {MAX_EVENTS:,} events")

    def count_request(self, process: str, key: str) -> None:
        self._since_moved[process, key] += 1
        self.polls_since_moved = max(self.polls_since_moved, self._since_moved[process, key])

    def has_polled(self, process: str) -> bool:
        """Since the job last moved."""
        return any(sender == process for sender, _ in self._since_moved)

    def fold(self, process: str) -> None:
        self.polls += 1
        self.last_talker = process
        stretch = self._folded.get(process) or Idle(self._now(), process, 0)
        self._folded[process] = Idle(stretch.at, process, stretch.count + 1)
