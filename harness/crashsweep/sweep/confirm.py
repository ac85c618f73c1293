"""The one rule for replays.

A first run takes shortcuts: a warm start, and long steps. If it fails, or if those may have hidden
something, it is run again cold, and with care where they could matter. That run stands, unless it
lacks a failure of the first. The two kinds of run then take turns, to see which is to blame.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from crashsweep.analysis.checks.catalogue import WITNESSED, findings
from crashsweep.analysis.checks.judge import Judgement
from crashsweep.analysis.checks.liveness import own_exits
from crashsweep.lane.messages import Care, RunResult
from crashsweep.model import thresholds
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import Operation
from crashsweep.model.result import Complaint, Finding


@dataclass(frozen=True, eq=False)
class Judged:
    run: RunResult
    judgement: Judgement
    failures: frozenset[str]


@dataclass(frozen=True)
class Confirmed:
    shown: Judged
    runs: Sequence[Judged]
    # (failures, runs), when the runs disagreed.
    flaky: tuple[int, int] | None = None
    # What only runs with late timers found; and whether only warm ones failed.
    late: Sequence[Finding] = ()
    warm_differs: bool = False


# From the care to take, and whether processes may start warm.
Attempt = Callable[[Care | None, bool], Judged]


def confirm(first: Judged, attempt: Attempt, baseline: Baseline, polls: int) -> Confirmed:
    """`polls` is the most that a run may be given."""
    runs, care, late = [first], None, list[Finding]()
    warm_differs = False
    while (more := _care_after(runs[-1], care, baseline, polls)) != care:
        care, before = more, runs[-1]
        runs.append(attempt(care, False))
        if lacking := before.failures - runs[-1].failures:
            seen = (f for f in before.judgement.findings if f.check in lacking & WITNESSED)
            late = findings("late-timer", map(_late, seen))
            if _lapsed(before, runs[-1]):
                continue
            turns = runs[-2:]
            while len(turns) < thresholds.RUNS and _by_turns(turns):
                turns.append(attempt(None, True) if len(turns) % 2 == 0 else attempt(care, False))
            runs += turns[2:]
            if not _by_turns(turns):
                return _unsteady(runs)
            warm_differs = before.run.warm and not lacking <= attempt(None, False).failures
            late = [] if warm_differs else late
    return Confirmed(runs[-1], runs, None, late, warm_differs)


def _care_after(last: Judged, given: Care | None, baseline: Baseline, polls: int) -> Care | None:
    """That of a further run, or what the last was `given` if it stands."""
    run, blind, had = last.run, last.run.blind, given or Care()
    if last.failures - WITNESSED or last.judgement.doubt:
        # Long steps may have kept something from happening.
        wanted = thresholds.REPLAY_POLLS if blind.marked else thresholds.REPLAY_POLLS_AFRESH
    elif blind.may_remember and not last.failures:
        # No store shows what a process means to repeat, unless it has given the job to a person.
        wanted = thresholds.REPLAY_POLLS if {*last.judgement.endings} == {"escalated"} else polls
    else:
        wanted = thresholds.REPLAY_POLLS if blind.flagged and not last.failures else 0
    more = Care(
        windows=had.windows if given else blind.windows,
        polls=max(had.polls, min(wanted, polls)),
        heartbeats=had.heartbeats or blind.skipped_a_beat,
    )
    if given:
        return more if more.heartbeats != had.heartbeats or not last.failures else given
    exits = own_exits(run.history, baseline)
    late_exit = any(
        e.after_jump and e.role not in baseline.idle_profile.exits_on_a_jump for e in exits
    )
    caused = last.failures and (run.warm or blind.windows)
    return more if caused or late_exit or more.heartbeats or wanted else None


def _lapsed(quick: Judged, careful: Judged) -> bool:
    """A skipped heartbeat gave the job to one more process. What the two then do is a race."""

    def holders(judged: Judged) -> int:
        operations = judged.run.history.before_probe().each(Operation)
        return len({op.process for op in operations if op.jobs})

    return quick.run.blind.skipped_a_beat and holders(quick) > holders(careful)


def _by_turns(runs: Sequence[Judged]) -> bool:
    """The quick runs all agree, and so do the careful ones."""
    sure = not any(run.judgement.doubt for run in runs[1::2])
    return sure and all(len({run.failures for run in runs[at::2]}) == 1 for at in (0, 1))


def _unsteady(runs: Sequence[Judged]) -> Confirmed:
    """An effect that was seen stays seen. Any other failure must be in every run."""
    failed = [run for run in runs if run.failures]
    worst = max(failed, key=lambda run: (len(run.failures & WITNESSED), len(run.failures)))
    always = frozenset.intersection(*(run.failures for run in runs))
    flaky = (len(failed), len(runs)) if len(failed) < len(runs) else None
    if always or worst.failures & WITNESSED:
        return Confirmed(worst, runs, flaky)
    other = next(run for run in runs if not run.failures >= worst.failures)
    doubt = (
        f"its runs disagree. One has {spell(worst)}, and another {spell(other)}. Look for a race "
        "in the worker"
    )
    return Confirmed(unconfirmed(worst, doubt), runs, flaky)


def unconfirmed(run: Judged, doubt: str) -> Judged:
    kept = tuple(f for f in run.judgement.findings if f.check not in run.failures)
    return Judged(run.run, replace(run.judgement, findings=kept, doubt=doubt), frozenset())


def spell(run: Judged) -> str:
    found = (f"{f.check} ({f.message})" for f in run.judgement.findings if f.check in run.failures)
    return ", ".join(found) or (f"no verdict ({d})" if (d := run.judgement.doubt) else "no failure")


def _late(finding: Finding) -> Complaint:
    return Complaint(
        f"{finding.message}, when timers were late, and never when they were not",
        f"a long pause of the worker would do the same: {finding.fix}",
        finding.routes,
    )
