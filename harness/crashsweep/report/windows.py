"""Adjacent positions with the same finding, as one thing to read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crashsweep.model.result import Finding, Report, TrialResult
from crashsweep.report.accept import Entry, Group, by_side
from crashsweep.report.grid import Grid, Origins, Position, grids, label

Status = Literal["failed", "warning", "accepted"]
_STATUSES: tuple[Status, ...] = ("failed", "warning", "accepted")
# A count or a duration, such as `1,400` or `13 m 49 s`.
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?: (?:s|min|[mh](?: \d+ [sm])?)\b)?")

_Key = tuple[str, str, bool, str | None]
_Ends = tuple[Position, Position, _Key]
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
    entries: tuple[Entry, ...]

    @property
    def accept(self) -> str:
        """TOML for the target file."""
        return "\n\n".join(entry.toml for entry in self.entries)


def status_of(finding: Finding, strict: bool) -> Status:
    if finding.accepted is not None:
        return "accepted"
    return "warning" if finding.warning and not strict else "failed"


def windows(report: Report) -> list[Window]:
    """Failures, then warnings, then accepted findings; each by case and in job order."""
    origins = Origins(report.trials)
    found = [
        _window(grid, key, trials, origins, report.strict)
        for grid in grids(report)
        for key, trials in _groups(grid)
    ]
    return sorted(found, key=lambda window: _STATUSES.index(window.status))


def _key(finding: Finding) -> _Key:
    return finding.check, _NUMBER.sub("0", finding.message), finding.warning, finding.accepted


def _keys(trial: TrialResult) -> list[_Key]:
    return list(dict.fromkeys(map(_key, trial.findings)))


def _place(trial: TrialResult) -> Position:
    return Position.of(trial.faults[0])


def _groups(grid: Grid) -> Iterator[tuple[_Key, _Run]]:
    merged: dict[_Ends, _Run] = {}
    for column in grid.columns.values():
        for line in _lines(grid, column):
            for key, run in _runs(line):
                merged.setdefault((_place(run[0]), _place(run[-1]), key), []).extend(run)
    # Faults of the provider land only on its points, so their windows lie inside the others'.
    for inner in list(merged):
        outers = (ends for ends in merged if _encloses(grid, ends, inner, merged[inner]))
        if outer := next(outers, None):
            merged[outer] += merged.pop(inner)
    for ends in sorted(merged, key=lambda ends: grid.order.get(ends[0], len(grid.order))):
        yield ends[2], merged[ends]
    for trial in grid.others:
        yield from ((key, [trial]) for key in _keys(trial))


def _encloses(grid: Grid, outer: _Ends, inner: _Ends, trials: _Run) -> bool:
    """The inner window is narrower only because its faults have no trial in the rest."""
    places = (outer[0], inner[0], inner[1], outer[1])
    if outer == inner or outer[2] != inner[2] or outer[0].process != inner[0].process:
        return False
    order = [grid.order[place] for place in places if place in grid.order]
    if len(order) < len(places) or order != sorted(order):
        return False
    tried = {
        grid.order.get(place, -1)
        for trial in trials
        for place in grid.columns[label(trial.faults[0])]
        if place.process == inner[0].process
    }
    return not any(order[0] <= at < order[1] or order[2] < at <= order[3] for at in tried)


def _lines(grid: Grid, column: dict[Position, _Run]) -> Iterator[list[_Run]]:
    """Each process's cells in job order. A place that is not a point has no neighbours."""
    by_process: dict[str, list[_Run]] = {}
    for place in grid.order:
        if place in column:
            by_process.setdefault(place.process, []).append(column[place])
    yield from by_process.values()
    yield from ([cell] for place, cell in column.items() if place not in grid.order)


def _runs(line: list[_Run]) -> Iterator[tuple[_Key, _Run]]:
    running: dict[_Key, _Run] = {}
    for cell in line:
        here: dict[_Key, _Run] = {}
        for trial in cell:
            for key in _keys(trial):
                here.setdefault(key, []).append(trial)
        for key in [key for key in running if key not in here]:
            yield key, running.pop(key)
        for key, trials in here.items():
            running.setdefault(key, []).extend(trials)
    yield from running.items()


def _window(grid: Grid, key: _Key, trials: _Run, origins: Origins, strict: bool) -> Window:
    trial = min(trials, key=lambda trial: (trial.same_as is not None, trial.flaky is not None))
    finding = next(finding for finding in trial.findings if _key(finding) == key)
    places = {_place(trial) for trial in trials if len(trial.faults) == 1}
    return Window(
        target=trial.target,
        case=trial.case,
        status=status_of(finding, strict),
        finding=finding,
        faults=tuple(dict.fromkeys(label(fault) for each in trials for fault in each.faults)),
        places=tuple(sorted(places, key=lambda place: grid.order.get(place, 0))),
        trials=tuple(trials),
        trial=trial,
        story=origins.of(trial),
        entries=tuple(_entries(grid, finding.check, trials)),
    )


def _entries(grid: Grid, check: str, trials: _Run) -> Iterator[Entry]:
    landings = [landing for trial in trials for landing in trial.faults]
    processes = {landing.process for landing in landings}
    whens = {point.name: point.whens for point in grid.case.points if point.process in processes}
    faults: dict[Group, list[str]] = {}
    if len(trials[0].faults) > 1:
        sides = {landing.when for landing in landings}
        points = tuple(dict.fromkeys(landing.point for landing in landings))
        faults[sides.pop() if len(sides) == 1 else None, points] = [f.fault for f in landings]
    else:
        # Where one of these faults is missing from the window, it has no trial.
        ordered = sorted(landings, key=lambda landing: grid.order.get(Position.of(landing), 0))
        positions = [(landing.when, landing.point) for landing in ordered]
        for group in by_side(list(dict.fromkeys(positions)), whens):
            faults[group] = [landing.fault for landing in landings]
    for (when, points), names in faults.items():
        also = {point.process for point in grid.case.points if point.name in points} - processes
        unique = tuple(dict.fromkeys(names))
        yield Entry(check, unique, points, when, grid.case.case, tuple(sorted(also)))
