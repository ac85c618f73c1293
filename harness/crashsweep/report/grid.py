"""Where each trial sits: a case, a position in its job, and a fault."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from crashsweep.faults.kinds import KINDS
from crashsweep.model.result import CaseResult, Landing, Report, TrialResult, When

SIDES: tuple[When, ...] = ("before", "after")


@dataclass(frozen=True)
class Position:
    process: str
    when: When
    point: str

    @classmethod
    def of(cls, landing: Landing) -> "Position":
        return cls(landing.process, landing.when, landing.point)


@dataclass
class Grid:
    """The trials of one case. A cell holds a trial and, if there is one, its probe."""

    case: CaseResult
    # The index of each position in job order.
    order: dict[Position, int]
    # By the fault's label, then by place.
    columns: dict[str, dict[Position, list[TrialResult]]] = field(default_factory=dict)
    # Trials of several faults, or of none.
    others: list[TrialResult] = field(default_factory=list)


def label(landing: Landing) -> str:
    return f"{landing.fault} ({landing.variant})" if landing.variant else landing.fault


def grids(report: Report) -> list[Grid]:
    found = {(case.target, case.case): _empty(case) for case in report.cases}
    for trial in sorted(report.trials, key=_rank):
        if (key := (trial.target, trial.case)) not in found:
            found[key] = _empty(CaseResult(*key))
        if len(trial.faults) == 1:
            column = found[key].columns.setdefault(label(trial.faults[0]), {})
            column.setdefault(Position.of(trial.faults[0]), []).append(trial)
        else:
            found[key].others.append(trial)
    return list(found.values())


def _empty(case: CaseResult) -> Grid:
    places = (Position(point.process, when, point.name) for point in case.points for when in SIDES)
    return Grid(case, {place: index for index, place in enumerate(places)})


def _rank(trial: TrialResult) -> tuple[int, str, str]:
    """An order that does not depend on which lane or shard finished first."""
    if not trial.faults:
        return -1, "", trial.id
    first = trial.faults[0]
    known = [*KINDS, first.fault].index(first.fault)
    return known, label(first), trial.id


class Origins:
    """Finds the trial that really ran, for one that only shares its result."""

    def __init__(self, trials: Iterable[TrialResult]) -> None:
        self._trials = {(trial.target, trial.id): trial for trial in trials}

    def of(self, trial: TrialResult) -> TrialResult:
        seen = {trial.id}
        while trial.same_as is not None and trial.same_as not in seen:
            seen.add(trial.same_as)
            trial = self._trials.get((trial.target, trial.same_as), trial)
        return trial
