"""How a trial watches a job that is still: long steps, except where they would hide something.

A timer fires after any step. What goes by a count needs polls, and a lease needs its renewals on
time. All that this knows comes from the recording and from the trial's own traffic.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.lane import calendar
from crashsweep.lane.messages import Care
from crashsweep.lane.run import Run
from crashsweep.model import thresholds
from crashsweep.model.baseline import Baseline, Errand, RequestKind
from crashsweep.model.exchange import CALLS
from crashsweep.model.history import Action, Idle, JobStatus, Observation
from crashsweep.model.thresholds import FINE
from crashsweep.relay.connection import Connection


class Polls:
    """Lets the workers poll at their own pace, so many times."""

    def __init__(self, run: Run, count: int) -> None:
        self._run, self._count = run, count
        self._polls = self._steps = self._silent = 0
        self._heard = run.writer.polls, run.writer.polls_since_moved

    @property
    def given(self) -> bool:
        # Several threads may send one request, and a loop may sleep twice between two.
        steps = math.inf if self._run.sandbox.clock.in_tight_loops else self._steps
        return min(self._polls, steps) >= self._count

    @property
    def over(self) -> bool:
        return self.given or self._silent >= thresholds.SILENT_STEPS

    def next_step(self) -> float:
        if self.over:
            return math.inf
        writer, (any_kind, commonest) = self._run.writer, self._heard
        self._heard = writer.polls, writer.polls_since_moved
        self._polls += max(0, writer.polls_since_moved - commonest)
        self._silent = self._silent + 1 if writer.polls == any_kind else 0
        self._steps += 1
        return self._run.classifier.profile.pace


@dataclass
class _Beat:
    """A write that one process repeats: when it last came, its last gap, and its shortest."""

    names_job: bool
    last: float
    gap: float = math.inf
    shortest: float = math.inf

    def next_step(self, now: float) -> float:
        if now > self.last + 3 * self.gap:
            return math.inf
        return max(self.last + self.gap + 0.01 - now, self.gap / 10)


class Watch:
    def __init__(self, run: Run, baseline: Baseline, care: Care, over: Callable[[], bool]) -> None:
        """`over` says that the stores hold nothing for which the job could run again."""
        self._run, self._profile, self._care, self._over = run, baseline.idle_profile, care, over
        self._idle_writes = {(point.shape, point.reply) for point in baseline.points if point.idle}
        self._idle_writes |= baseline.mute_writes
        # By process that has seen the job, and shape.
        self._beats: dict[tuple[str, str], _Beat] = {}
        self._holders: set[str] = set()
        # When the job last moved; and at the last step, how long ago that was and how it stood.
        self._since, self._lasted, self._events = run.writer.last_moved, 0.0, 0
        self._beat_at_risk = math.inf
        self._status: JobStatus | None = None
        self._polls = Polls(run, care.polls)
        # The counted requests that a round of polls waits for, and when the next round begins.
        self._awaited: set[RequestKind | Errand] = set()
        self._round, self._next_round = self._polls, thresholds.FIRST_ROUND
        # The quiet spans that a long step covered, and at whose end the job moved.
        self.windows: set[tuple[float, float]] = set()
        # Those of a job that was done, which count only if a provider call follows.
        self._harmless: set[tuple[float, float]] = set()
        # Such a step skipped a heartbeat; the job waited for hours.
        self.skipped_a_beat = self.waited = False
        # Of a counted request that never came, how often an idle worker sent it.
        self.missed = 0

    @property
    def counting(self) -> bool:
        return bool(self._awaited)

    @property
    def in_a_window(self) -> bool:
        return any(start <= self._lasted < end for start, end in self._care.windows)

    def sent(self, sent: Sent) -> None:
        if self._awaited:
            kinds = sent.kinds() & self._profile.counted.keys()
            self._awaited -= {*kinds, *sent.errands(kinds)}

    def answered(self, connection: Connection, sent: Sent, answer: Answered) -> None:
        call = connection.service in CALLS
        if call:
            self.windows |= self._harmless
        if answer.jobs or (call and not answer.idle):
            self._holders.add(connection.process)
        changes = not answer.idle or (sent.key, answer.key) in self._idle_writes
        if call or not changes or sent.description.reads or sent.message.pending:
            return
        now = self._run.now
        beat = self._beats.setdefault((connection.process, sent.key), _Beat(bool(answer.jobs), now))
        if (gap := now - beat.last) >= FINE / 2:
            beat.last, beat.gap, beat.shortest = now, gap, min(gap, beat.shortest)

    def begin_round(self, *, last: bool = False) -> bool:
        """Poll until each counted request has come, if there are any and the job is not over.

        The one that came may have been for another queue, so the `last` round waits for each.
        """
        profile = self._profile
        if profile.counted and (last or not self._awaited) and not (self.missed or self._over()):
            self._awaited = {*profile.counted, *(profile.errands if last else ())}
            self._round = Polls(self._run, self._run.sandbox.target.limits.polls)
        return self.counting

    def in_overtime(self) -> None:
        """A replay's polls have been given once. Counted requests are still waited for."""
        self._care = self._care if self._care.everywhere else replace(self._care, polls=0)

    def next_step(self, status: JobStatus | None, *, busy: bool) -> float:
        """The longest step to take now. While `busy`, a fault or a probe is under way."""
        run, care = self._run, self._care
        if self._since != run.writer.last_moved:
            self._moved()
        self._lasted, self._events = run.now - self._since, len(run.writer.events)
        self.waited |= status == "waiting" and self._lasted > run.horizon * thresholds.LONG_WAIT
        steps = [self._for_beats(status), self._for_counts(status), self._for_windows()]
        steps.append(run.horizon * thresholds.LONGEST_STEP)
        self._status = status
        slow = care.polls >= run.sandbox.target.limits.polls
        if care.polls and status and (care.everywhere or busy or not self._over()):
            steps.append(self._polls.next_step())
            if slow or self._profile.minutes:
                steps.append(
                    calendar.by_the_minute(run.sandbox.clock.wall(), self._profile.wakings)
                )
        return min(steps)

    def _moved(self) -> None:
        run = self._run
        cause = next((e for e in run.writer.events[self._events :] if type(e) is not Idle), None)
        lasted, thinned = run.writer.last_moved - self._since, run.supervisor.skipped_runs
        if (run.scheduler.jumped or thinned) and type(cause) not in (Action, Observation):
            windows = self._harmless if self._status == "done" else self.windows
            windows.add((min(self._lasted, lasted / 2 if thinned else lasted), lasted))
            self.skipped_a_beat |= lasted - self._lasted > self._beat_at_risk + FINE
        self._since, self._next_round = run.writer.last_moved, thresholds.FIRST_ROUND
        self._polls, self._awaited = Polls(run, self._care.polls), set()

    def _for_beats(self, status: JobStatus | None) -> float:
        """Only a replay keeps on time those that do not name the job: they may never end."""
        step, self._beat_at_risk = math.inf, math.inf
        for (name, _), beat in self._beats.items() if status not in ("done", "gone") else ():
            process = self._run.supervisor.processes[name]
            if name not in self._holders or process.ended or process.frozen:
                continue
            if self._care.heartbeats or (beat.names_job and status != "resting"):
                step = min(step, beat.next_step(self._run.now))
            elif self._run.now < beat.last + 3 * beat.gap:
                self._beat_at_risk = min(self._beat_at_risk, beat.shortest)
        return step

    def _for_counts(self, status: JobStatus | None) -> float:
        if self._awaited and self._round.over:
            counted, errands = self._profile.counted.items(), self._profile.errands.items()
            owed = (*((kind, times) for kind, times in counted if times > 1), *errands)
            heard = (times for each, times in owed if each in self._awaited and self._round.given)
            self.missed, self._awaited = max(heard, default=0), set()
            self._next_round = math.inf
        elif status and self._lasted >= self._next_round:
            self.begin_round()
        if self._awaited or self._lasted >= self._next_round:
            self._next_round = self._lasted * thresholds.LATER_ROUNDS
        return self._round.next_step() if self._awaited else math.inf

    def _for_windows(self) -> float:
        steps = (
            max(start - self._lasted, FINE, (end - start) / thresholds.REPLAY_POLLS)
            for start, end in self._care.windows
            if self._lasted < end
        )
        return min(steps, default=math.inf)
