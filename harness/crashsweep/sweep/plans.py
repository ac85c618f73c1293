"""Which trials a sweep has, and which of them cannot differ from another."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from crashsweep.faults.kinds import KINDS
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import ENQUEUE, HELD, MIDWAY, Fault, Injection, Plan, Point
from crashsweep.stores.registry import STORES


@dataclass
class EquivalentTrials:
    """A trial that is run, and those that share its result."""

    plan: Plan
    equals: list[Plan] = field(default_factory=list)


def injections(points: Sequence[Point], name: str) -> Iterator[Injection]:
    """Every way to land one fault, in job order."""
    kind = KINDS[name]
    if not kind.script:
        yield Injection(Fault(name, "after", ENQUEUE), None)
        return
    for variant, needs in kind.variants.items():
        able = {
            p for p in points if needs and p.service in STORES and STORES[p.service].can(needs, p)
        }
        roles = {point.role for point in able}
        for point in filter(kind.lands, points):
            barred = (
                point.moment not in kind.moments if point.moment else point.idle and not kind.idle
            )
            if barred or (needs and not (point.role in roles if kind.anywhere else point in able)):
                continue
            # Without a `before`, a request cannot be told from an idle one until it is answered.
            if "before" not in point.whens and (kind.before_only or kind.at_request):
                continue
            if variant == MIDWAY and (point.moment or not point.streams):
                continue
            whens = point.whens[-1:] if kind.after_only or variant == MIDWAY else point.whens
            for when in whens[:1] if kind.before_only else whens:
                yield Injection(Fault(name, when, point.name, point.role, variant), point)


def equivalents(
    case: str,
    points: Sequence[Point],
    name: str,
    globs: Sequence[str],
    *,
    share: bool,
    only: Collection[str] | None = None,
    after: tuple[Injection, ...] = (),
) -> list[EquivalentTrials]:
    """With `share`, a point that takes a fault only on request has none, unless it is asked for."""
    found: list[EquivalentTrials] = []
    last: Injection | None = None
    for injection in injections(points, name):
        plan = Plan(case, (*after, injection))
        if globs and not any(injection.matches(glob) for glob in globs):
            continue
        if only is not None and plan.id not in only:
            continue
        if share and not (globs or only) and injection.point and injection.point.on_request:
            continue
        if share and last and _alike(last, injection, points):
            found[-1].equals.append(plan)
        else:
            found.append(EquivalentTrials(plan))
        last = injection
    return found


def at_a_call(group: EquivalentTrials) -> bool:
    point = group.plan.injections[0].point
    return bool(point and point.service in CALLS)


def likeliest_first(chosen: Sequence[EquivalentTrials]) -> list[EquivalentTrials]:
    """Most windows hold a provider's call, and most others a claim, an enqueuer or a write."""

    def rank(group: EquivalentTrials) -> tuple[bool, ...]:
        injection = group.plan.injections[-1]
        point, call, before = injection.point, at_a_call(group), injection.fault.when == "before"
        handover = not point or point.role == ENQUEUE or (point.nth_sent is None and not point.idle)
        return not call, call and before, not handover, not (point and point.durable)

    return sorted(chosen, key=rank)


def _alike(earlier: Injection, later: Injection, points: Sequence[Point]) -> bool:
    """Nothing that a store, the provider or the worker could notice lies between the two."""
    point, fault = later.point, later.fault
    if not point or not earlier.point or point.service in CALLS or point.moment:
        return False
    if (earlier.fault.variant, earlier.fault.process) != (fault.variant, fault.process):
        return False
    fate, undone = KINDS[fault.name].fate, point.pending and STORES[point.service].rolls_back
    if earlier.point is point:
        if fault.variant == HELD:
            return False
        # A silent connection keeps its transaction open, and with it whatever a read has locked.
        if fate == "silenced":
            return point.reads and not (point.pending or point.locks)
        # The worker is told the same whether or not the server saw a read. And a transaction that
        # ends undoes its last statement either way.
        return bool(fate and point.reads) or (fate in ("killed", "cut") and undone)
    between = points[points.index(earlier.point) + 1 : points.index(point)]
    adjacent = point.follows and all(each.by_driver and each.follows for each in between)
    unapplied = fault.when == "before" or point.reads or undone
    return fate == "killed" and earlier.fault.when == "after" and adjacent and unapplied


def aim(fault: Fault, points: Sequence[Point]) -> Injection:
    """Find the first point that a fault's name or glob means."""
    if fault.name not in KINDS:
        raise UsageError(f"{fault.name!r} is not a fault; {nearest(fault.name, KINDS)}")
    if not KINDS[fault.name].script:
        return next(injections(points, fault.name))
    possible = [
        injection
        for injection in injections(points, fault.name)
        if injection.fault == replace(fault, point=injection.fault.point, duration=None)
    ]
    exact = [i for i in possible if i.fault.point == fault.point]
    for injection in exact or (i for i in possible if i.matches(fault.point)):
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
