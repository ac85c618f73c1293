"""Which trials a sweep has, and which of them cannot differ from another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from crashsweep.config.table import nearest
from crashsweep.lane.faults import KINDS
from crashsweep.lane.history_writer import CALLS
from crashsweep.model.errors import UsageError
from crashsweep.model.names import FAULTS
from crashsweep.model.plan import DATA_LOST, ENQUEUE, HELD, Fault, Injection, Plan, Point, matches

DUPLICATE = Injection(Fault("duplicate", "after", ENQUEUE), None)
# The worker is told the same whether or not the server saw a read.
_SAME_AROUND_A_READ = ("sigterm", "sigterm-group")
# These end the open transaction, so its last statement is undone either way.
_ROLL_BACK = ("disconnect", "outage", "restart", "sigterm-outage")
# These keep the transaction open, and with it whatever a read has locked.
_SILENT = ("timeout", "sigterm-timeout")


@dataclass
class EquivalentTrials:
    """A trial that is run, and those that share its result."""

    plan: Plan
    twins: list[Plan] = field(default_factory=list)


def injections(points: Sequence[Point], name: str) -> Iterator[Injection]:
    """Every way to land one fault, in job order."""
    if name == "duplicate":
        yield DUPLICATE
        return
    kind = KINDS[name]
    for variant in kind.variants:
        for point in filter(kind.applies, points):
            if (variant == DATA_LOST and point.service != "redis") or (
                point.idle and not kind.idle
            ):
                continue
            # Without a `before`, a request cannot be told from an idle one until it is answered.
            if "before" not in point.whens and (kind.before_only or kind.at_request):
                continue
            for when in point.whens[:1] if kind.before_only else point.whens:
                yield Injection(Fault(name, when, point.name, point.role, variant), point)


def families(
    case: str, points: Sequence[Point], name: str, globs: Sequence[str], *, share: bool
) -> list[EquivalentTrials]:
    found: list[EquivalentTrials] = []
    last: Injection | None = None
    for injection in injections(points, name):
        if globs and not any(matches(glob, injection.fault.point) for glob in globs):
            continue
        plan = Plan(case, (injection,))
        if share and last and _alike(last, injection, points):
            found[-1].twins.append(plan)
        else:
            found.append(EquivalentTrials(plan))
        last = injection
    return found


def likeliest_first(chosen: Sequence[EquivalentTrials]) -> list[EquivalentTrials]:
    """Case by case, and in each the provider's calls first, since most windows hold one."""
    cases = list(dict.fromkeys(family.plan.case for family in chosen))

    def rank(family: EquivalentTrials) -> tuple[int, bool]:
        point = family.plan.injections[0].point
        return cases.index(family.plan.case), not (point and point.service in CALLS)

    return sorted(chosen, key=rank)


def _alike(earlier: Injection, later: Injection, points: Sequence[Point]) -> bool:
    """Nothing that a store, the provider or the worker could notice lies between the two."""
    point, fault = later.point, later.fault
    if not point or not earlier.point or point.service in CALLS:
        return False
    if (earlier.fault.variant, earlier.fault.process) != (fault.variant, fault.process):
        return False
    if earlier.point is point:
        unwritten = fault.name in ("kill", *_ROLL_BACK) and point.pending
        if fault.name in _SILENT or fault.variant == HELD:
            return point.reads and not (point.pending or point.locks) and fault.variant != HELD
        return unwritten or (
            point.reads and fault.name in ("kill", *_ROLL_BACK, *_SAME_AROUND_A_READ)
        )
    adjacent = point.follows and points[points.index(point) - 1] is earlier.point
    unapplied = fault.when == "before" or not point.durable
    return fault.name == "kill" and earlier.fault.when == "after" and adjacent and unapplied


def aim(fault: Fault, points: Sequence[Point]) -> Injection:
    """Find the first point that a fault's name or glob means."""
    if fault.name not in FAULTS:
        raise UsageError(f"{fault.name!r} is not a fault; {nearest(fault.name, FAULTS)}")
    if fault.name == "duplicate":
        return DUPLICATE
    possible = [
        injection
        for injection in injections(points, fault.name)
        if injection.fault == replace(fault, point=injection.fault.point, duration=None)
    ]
    exact = [injection for injection in possible if injection.fault.point == fault.point]
    for injection in exact or (i for i in possible if matches(fault.point, i.fault.point)):
        return Injection(replace(fault, point=injection.fault.point), injection.point)
    raise UsageError(
        f"no point fits {fault.id!r}. In this job, {fault.name} can land {fault.when}:"
        + (
            _listed(injection.fault.point for injection in possible)
            or f" no point of {fault.process}"
        )
    )


def _listed(names: Iterable[str]) -> str:
    return "".join(f"\n    {name}" for name in names)
