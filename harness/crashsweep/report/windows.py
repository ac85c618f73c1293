"""Adjacent positions with the same finding, as one thing to read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from crashsweep.analysis.checks.endings import LOST
from crashsweep.model.result import Finding, Report, TrialResult
from crashsweep.report.accept import entry_for
from crashsweep.report.grid import Grid, Origins, Position, grids, label

Status = Literal["failed", "warning", "accepted"]
_STATUSES: tuple[Status, ...] = ("failed", "warning", "accepted")
_OF_THE_WORKER = ("stalled-worker", "worker-exit")
# A count or a duration, such as `1,400` or `13 m 49 s`.
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?: (?:s|min|[mh](?: \d+ [sm])?)\b)?")

_Key = tuple[str, str, bool, str | None]
_Run = list[TrialResult]


@dataclass(frozen=True)
class Window:
    target: str
    case: str
    status: Status
    finding: Finding
    # Each with its variant, such as `sigterm (held)`.
    faults: tuple[str, ...]
    # In job order. Empty for a trial of several faults, which only its id describes.
    places: tuple[Position, ...]
    trials: tuple[TrialResult, ...]
    # The trial to replay, and the one whose rows to show: the same, unless it shares a result.
    trial: TrialResult
    story: TrialResult
    # TOML for the target file.
    accept: str
    # The finding's message, and what sets it apart from others that have the same.
    title: str
    # The other messages of its trials, and the lines of the app at its two ends.
    also: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


def status_of(finding: Finding, strict: bool) -> Status:
    if finding.accepted is not None:
        return "accepted"
    return "warning" if finding.warning and not strict else "failed"


def windows(report: Report) -> list[Window]:
    """Failures, then warnings, then accepted findings; each by case and in job order."""
    origins = Origins(report.trials)
    found = [
        _window(grid, members, origins, report.strict)
        for grid in grids(report)
        for members in _groups(grid)
    ]
    return sorted(_titled(found), key=lambda window: _STATUSES.index(window.status))


def _key(finding: Finding) -> _Key:
    return finding.check, _NUMBER.sub("0", finding.message), finding.warning, finding.accepted


def _keys(trial: TrialResult) -> list[_Key]:
    return list(dict.fromkeys(map(_key, trial.findings)))


def _place(trial: TrialResult) -> Position:
    return Position.of(trial.faults[0])


def _titled(found: list[Window]) -> list[Window]:
    """Those with one message are told apart by where they begin, and by more if need be."""
    details: list[Callable[[Window], str]] = [
        lambda w: (
            f", from {w.places[0].when} {w.places[0].point}" if w.places else f", in {w.trial.id}"
        ),
        lambda w: f", in {w.trial.faults[0].process}" if w.trial.faults else "",
        lambda w: f", in case {w.case}",
        lambda w: f", of {w.target}",
        lambda w: f", under {', '.join(w.faults)}",
    ]
    for detail in details:
        said: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for window in found:
            said[window.finding.check, window.title].append(detail(window))
        found = [
            replace(w, title=w.title + detail(w))
            if len({*said[w.finding.check, w.title]}) > 1
            else w
            for w in found
        ]
    return found


@dataclass
class _Group:
    """Trials that have one cause, each with its finding's key."""

    process: str
    first: int
    last: int
    members: list[tuple[TrialResult, _Key]]


def _groups(grid: Grid) -> Iterator[list[tuple[TrialResult, _Key]]]:
    """Where one fault's run of positions meets another's, with the same finding, they are one."""
    groups: list[_Group] = []
    order = dict(grid.order)
    for column in grid.columns.values():
        for line in _lines(grid, column):
            for run in _runs(line):
                ends = [
                    order.setdefault(_place(trial), len(order)) for trial, _ in (run[0], run[-1])
                ]
                group = _Group(_place(run[0][0]).process, ends[0], ends[1], run)
                while other := next((each for each in groups if _meet(each, group)), None):
                    groups.remove(other)
                    first, last = min(group.first, other.first), max(group.last, other.last)
                    group = _Group(group.process, first, last, other.members + group.members)
                groups.append(group)
    for group in sorted(groups, key=lambda group: group.first):
        yield group.members
    for trial in grid.others:
        yield from ([(trial, key)] for key in _keys(trial))


def _meet(one: _Group, other: _Group) -> bool:
    overlap = one.process == other.process and one.first <= other.last and other.first <= one.last
    return overlap and not {key for _, key in one.members}.isdisjoint(k for _, k in other.members)


def _lines(grid: Grid, column: dict[Position, _Run]) -> Iterator[list[_Run]]:
    """Each process's cells in job order. A place that is not a point has no neighbours."""
    by_process: dict[str, list[_Run]] = {}
    for place in grid.order:
        if place in column:
            by_process.setdefault(place.process, []).append(column[place])
    yield from by_process.values()
    yield from ([cell] for place, cell in column.items() if place not in grid.order)


def _runs(line: list[_Run]) -> Iterator[list[tuple[TrialResult, _Key]]]:
    running: dict[_Key, list[tuple[TrialResult, _Key]]] = {}
    for cell in line:
        here: dict[_Key, list[tuple[TrialResult, _Key]]] = {}
        for trial in cell:
            for finding in trial.findings:
                here.setdefault(_cause(finding), []).append((trial, _key(finding)))
        over = [c for c in running if c not in here and not _beside(running[c][-1], cell[0])]
        yield from [running.pop(cause) for cause in over]
        for cause, members in here.items():
            running.setdefault(cause, []).extend(members)
    yield from running.values()


def _beside(last: tuple[TrialResult, _Key], trial: TrialResult) -> bool:
    """A worker that cannot get over a fault at one service is not cleared by one at another."""
    one, other = (_place(each).point.partition(" ")[0] for each in (last[0], trial))
    return last[1][0] in _OF_THE_WORKER and one != other


def _cause(finding: Finding) -> _Key:
    """A job that is lost a step later misses another effect, and the way out is the same."""
    if finding.check == LOST and finding.fix:
        return finding.check, finding.fix, finding.warning, finding.accepted
    return _key(finding)


def _window(
    grid: Grid, members: list[tuple[TrialResult, _Key]], origins: Origins, strict: bool
) -> Window:
    def position(place: Position) -> int:
        return grid.order.get(place, 0)

    trial, key = min(
        members, key=lambda each: (each[0].same_as is not None, each[0].flaky is not None)
    )
    said = {k: next(f for f in each.findings if _key(f) == k) for each, k in members}
    finding = next(finding for finding in trial.findings if _key(finding) == key)
    trials = list({each.id: each for each, _ in members}.values())
    places = sorted({_place(each) for each in trials if len(each.faults) == 1}, key=position)
    landings = [landing for each in trials for landing in each.faults]
    sources = {(point.process, point.name): point.source for point in grid.case.points}
    ends = (sources.get((place.process, place.point)) for place in places[:1] + places[-1:])
    return Window(
        target=trial.target,
        case=trial.case,
        status=status_of(finding, strict),
        finding=finding,
        faults=tuple(dict.fromkeys(map(label, landings))),
        places=tuple(places),
        trials=tuple(trials),
        trial=trial,
        story=origins.of(trial),
        accept=entry_for([finding, *said.values()], grid.case, landings, places)
        if landings
        else "",
        title=finding.message,
        also=tuple(other.message for k, other in said.items() if k != key),
        sources=tuple(dict.fromkeys(filter(None, ends))),
    )
