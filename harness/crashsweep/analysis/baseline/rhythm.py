"""What brings each request of an idle worker that no timer does: the calendar, or a count.

Two watches tell them apart. One takes a step in each minute. The other starts earlier, and lets the
worker poll at its own pace. What the calendar brings comes in the same minutes of both.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from crashsweep.model.baseline import Errand, IdleProfile, RequestKind, Watched
from crashsweep.model.thresholds import FLAG_VALUES, HEAD_START

_MINUTES_A_DAY = 1440


def irregular(*watches: Watched) -> list[dict[RequestKind, set[int]]]:
    """What each watch heard, less the arguments that take so many values that they are data."""
    every = {kind for watch in watches for kind in (*watch.heard, *watch.profile.regular)}
    values = Counter(kind[:-1] for kind in every if kind[1:])
    return [
        {kind: at for kind, at in watch.heard.items() if values[kind[:-1]] <= FLAG_VALUES}
        for watch in watches
    ]


def twice_by(minutes: Collection[int]) -> float:
    """Polls that get past this minute, and do not bring the request, show that it is no task."""
    return sorted(minutes)[1] + 1 if len(minutes) > 1 else math.inf


def with_rhythm(
    by_minute: Watched, polling: Watched, epoch: float, scheduled: Iterable[str]
) -> IdleProfile:
    """`scheduled` is the roles that cron runs. Each run is a new process, which cannot count."""
    slow, fast = irregular(by_minute, polling)
    cron, counted = tuple(f"{role} " for role in scheduled), {}
    for kind, heard in fast.items():
        heard, known = {at for at in heard if at * 60 > epoch}, slow.get(kind, set())
        # A timer that fires once does so as long after either start.
        once = len(heard) == len(known) == 1 and _near(min(heard) + HEAD_START // 60, known)
        if kind[0].startswith(cron):
            slow[kind] = known | heard
        elif not (once or all(_near(at, known) for at in heard)):
            counted[kind] = len(fast[kind])
    for kind in slow.keys() - fast:
        ruled_out = twice_by(slow[kind]) < polling.last_polled
        later = set() if ruled_out else polling.later.get(kind, set())
        slow[kind] = _stops(slow[kind], later, epoch)
    minutes = {at for kind in slow.keys() - counted for at in slow[kind]}
    return replace(
        polling.profile,
        minutes=frozenset(at % _MINUTES_A_DAY for at in minutes),
        counted=counted,
        errands={e: polling.errands[e] for e in _by_turns(polling.errands) if e[0] in counted},
        regular_for=(min(minutes, default=math.inf) + 1) * 60 - epoch,
    )


def _stops(first: set[int], second: set[int], epoch: float) -> set[int]:
    """For a request that the polls did not bring, by its minutes in each watch."""
    if not second:
        # Only long steps bring it, as a lapsed heartbeat. But a loop that drifts may miss one.
        return first if len(first) == 1 else set()
    if all(_near(at, first) for at in second):
        return first
    # Each process may pick its own minute.
    return set(range(start := int(epoch // 60), start + _MINUTES_A_DAY))


def _by_turns(errands: Mapping[Errand, int]) -> Iterator[Errand]:
    """Names that never come again are data. One that all share may be the process's own."""
    turns = Counter(kind for kind, _ in errands)
    recur = {kind for (kind, _), times in errands.items() if times > 1}
    return (errand for errand in errands if errand[0] in recur and turns[errand[0]] > 1)


def _near(minute: float, others: Collection[int]) -> bool:
    return any(minute + off in others for off in (-1, 0, 1))
