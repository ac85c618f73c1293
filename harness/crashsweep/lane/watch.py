"""The slow watch: small steps for a job that is still, since big ones hide two kinds of recovery.

One goes by the time of day, and needs a step in each minute. The other counts polls, and needs
that many. Both depend mostly on what is stored, so one watch serves all trials that store the same.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from crashsweep.analysis.baseline.status import JobStatus
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.seen import SeenStates
from crashsweep.model import shortcuts, thresholds


class Minutes:
    """Steps that land in each minute, and that stay in it until something has polled."""

    def __init__(self, recorder: HistoryWriter) -> None:
        self._recorder = recorder
        self._minute, self._polls = 0.0, 0

    def longest(self, wall: float) -> float:
        minute, second = divmod(wall, 60)
        # The polls that a step brings are counted before the next step is chosen.
        if minute != self._minute and self._recorder.polls != self._polls:
            self._minute = minute
        self._polls = self._recorder.polls
        left = 60 - second + 0.001
        return left if minute == self._minute else min(left, thresholds.WITHIN_A_MINUTE)


@dataclass(frozen=True)
class Look:
    """How a still job stands."""

    standing: JobStatus
    # The stores say what they say after a clean run, bookkeeping aside.
    as_clean: bool
    # Keys for `Lessons`: of the stores alone, and with what living processes know. None if the
    # stores cannot all be read.
    stored: str | None
    known: str | None
    # Some process that runs has seen the job; and one that a fault hit runs on.
    remembered: bool
    hurt: bool

    def keys_to_use(self) -> list[str]:
        keys = (self.known, None if self.standing == "waiting" else self.stored)
        return [key for key in keys if key]

    def keys_to_teach(self) -> list[str]:
        """A process that a fault hit may have stopped doing what another would do."""
        return [key for key in (self.known, None if self.hurt else self.stored) if key]


@dataclass
class Spell:
    """The watch since the job last moved."""

    since: float
    next_look: float = thresholds.FIRST_LOOK
    looks: list[tuple[float, Look]] = field(default_factory=list)
    by_minute: bool = False
    by_count: bool = False
    # An earlier trial has watched the minutes between these times.
    known: tuple[float, float] = (0, 0)
    # The look with which the polls began, their steps so far, and an earlier trial's polls.
    counted: Look | None = None
    steps: int = 0
    credit: int = 0
    deadline: float = math.inf


class Watch:
    def __init__(
        self,
        recorder: HistoryWriter,
        look: Callable[[], Look],
        lessons: SeenStates,
        horizon: float,
        polls: int,
    ) -> None:
        self._recorder, self._look, self._lessons = recorder, look, lessons
        self._horizon, self._budget = horizon, polls
        self._minutes, self._spell = Minutes(recorder), Spell(recorder.last_moved)
        self._polls_after = horizon * thresholds.POLLS_AFTER
        self.learned = SeenStates()
        self.shortcuts: set[str] = set()

    @property
    def polls(self) -> int:
        return max(self._recorder.polls_since_moved, self._spell.credit)

    def longest(self, now: float, wall: float, deadline: float, *, looping: bool) -> float:
        """The longest step to take now. The wait that is under way ends at `deadline`."""
        if self._spell.since != self._recorder.last_moved:
            self.close(now)
        spell = self._spell
        spell.deadline, still = deadline, now - spell.since
        if still >= spell.next_look:
            later = still * thresholds.LATER_LOOKS
            spell.next_look = min(later, self._polls_after) if still < self._polls_after else later
            self._decide(now, self._look())
        step = self._for_polls(deadline - now, looping) if spell.counted else math.inf
        if spell.known[0] <= now < spell.known[1]:
            self.shortcuts.update([] if spell.counted else [shortcuts.SEEN])
            return min(step, spell.known[1] - now)
        return min(step, self._minutes.longest(wall)) if spell.by_minute else step

    def close(self, now: float) -> None:
        """The job has moved, or the wait has run out. Only the latter teaches anything."""
        spell, recorder = self._spell, self._recorder
        if now >= spell.deadline:
            for at, look in spell.looks:
                self.learned.minutes |= dict.fromkeys(look.keys_to_teach(), (at, spell.deadline))
            if spell.counted and now - spell.since >= self._horizon / 2:
                self._teach_polls(spell.counted)
        recorder.habits, self._spell = None, Spell(recorder.last_moved)

    def _decide(self, now: float, look: Look) -> None:
        spell, lessons = self._spell, self._lessons
        irregular, waiting = self._recorder.idle_profile.irregular, look.standing == "waiting"
        over = (look.standing == "done" and look.as_clean) or (
            look.standing == "gone" and not look.remembered
        )
        spell.by_minute = waiting or irregular
        spell.by_count = waiting or not (over or (lessons.surprises == {False} and not irregular))
        spell.looks = [*spell.looks, (now, look)] if spell.by_minute else []
        spans = [lessons.minutes[key] for key in look.keys_to_use() if key in lessons.minutes]
        spell.known = max([spell.known, *spans], key=lambda span: span[1])
        if over and not irregular:
            spell.next_look = math.inf
        if spell.counted or spell.credit or (now - spell.since < self._polls_after and not over):
            return
        credit = [lessons.polls[key] for key in look.keys_to_use() if key in lessons.polls]
        if not spell.by_count:
            self.shortcuts.add(shortcuts.FEWER_POLLS)
        elif credit:
            spell.credit = max(*credit, 1)
            self.shortcuts.add(shortcuts.SEEN)
        else:
            spell.counted, self._recorder.habits = look, set()

    def _for_polls(self, left: float, looping: bool) -> float:
        """They are spread over the wait, so that slow loops get their turns as fast ones do."""
        spell = self._spell
        spell.steps += 1
        # Several threads may send one request, and a loop may sleep twice between two.
        owed = self._budget - (self.polls if looping else min(spell.steps, self.polls))
        if owed <= 0:
            return math.inf
        return max(min(left, self._horizon) / owed, self._horizon / (2 * self._budget))

    def _teach_polls(self, look: Look) -> None:
        recorder = self._recorder
        self.learned.polls |= dict.fromkeys(look.keys_to_teach(), self.polls)
        surprised = bool((recorder.habits or set()) - recorder.idle_profile.regular)
        # A worker that has stopped polling shows nothing of a healthy one.
        if surprised or not look.hurt or recorder.habits == recorder.idle_profile.regular:
            self.learned.surprises.add(surprised)
