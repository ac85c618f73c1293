"""When a command that cron runs is next started."""

import math
from datetime import UTC, datetime

from cronsim import CronSim

from crashsweep.model.target import Schedule

# A scheduler inside the command, such as a framework's, acts at round times if at any.
_ROUND = (10, 60, 300, 900, 3600, 6 * 3600)


class Ticks:
    """The times of one schedule, as Unix times."""

    def __init__(self, schedule: Schedule, now: float) -> None:
        self._schedule, self._first, self._last = schedule, now, now
        self.due = now if schedule.every else self._at_or_after(now)
        self._planned = self.due
        # A tick has gone by with no run.
        self.skipped = False

    def taken(self, now: float) -> None:
        self.skipped |= self.due > self._planned
        self._last = max(now, self.due) + 1e-3
        self.due = self._planned = self._at_or_after(self._last)

    def thin(self, now: float, gap: float) -> None:
        """Let up to `gap` pass from the last run to the next, which then comes at a round time."""
        unit = max((unit for unit in _ROUND if unit <= gap), default=0)
        earliest = max(now, math.ceil(self._last / unit) * unit if unit else now)
        if self.due > now:
            self.due = self._planned if self._planned >= earliest else self._at_or_after(earliest)

    def _at_or_after(self, moment: float) -> float:
        if every := self._schedule.every:
            return self._first + math.ceil((moment - self._first) / every - 1e-9) * every
        before = datetime.fromtimestamp(math.ceil(moment) - 1, UTC)
        return float(next(CronSim(self._schedule.cron or "", before)).timestamp())
