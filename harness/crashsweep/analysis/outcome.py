"""What one job did in a run, in a form that can be compared with another job in another run."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from crashsweep.analysis.jobs import anonymous, attribute
from crashsweep.model.baseline import Background, Baseline
from crashsweep.model.exchange import Call
from crashsweep.model.history import History, Job
from crashsweep.model.target import Route, Rows

# An effect as its route and the values that tell it from the job's other effects on that route.
Identity = tuple[str, tuple[str, ...]]
NOBODY = Job({})


@dataclass(frozen=True)
class Outcome:
    """One job's share of a history. Calls that name no job make an outcome of their own."""

    job: Job
    calls: Sequence[Call]
    state: Mapping[str, str]
    escalated: bool = False
    places: Sequence[str] = ()

    @cached_property
    def effects(self) -> list[Call]:
        return [call for call in self.calls if call.outcome == "effect"]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(call.route for call in self.effects)

    @cached_property
    def refused(self) -> set[str]:
        return {call.route for call in self.calls if call.outcome == "refused"}

    def value(self, call: Call, field: str) -> str:
        return anonymous(call.fields.get(field, "") if field else call.path, self.job)


@dataclass(frozen=True)
class Standard:
    """What a trial is held to."""

    baseline: Baseline
    # Every recorded case, since a job may rightly end as another case does.
    cases: Sequence[Baseline]
    # The declared routes by name, each with the full name of the route that undoes it.
    routes: Mapping[str, Route]
    can_escalate: bool = False
    # The horizon is the user's, or is long enough for any timer.
    horizon_trusted: bool = True

    def route(self, name: str) -> Route:
        method, _, path = name.partition(" ")
        if method in ("PUT", "DELETE"):
            return self.routes.get(name, Route(method, path, idempotency="natural"))
        return self.routes.get(name, Route(method, path))

    @cached_property
    def clean(self) -> list[Outcome]:
        return outcomes(self.baseline.clean, self.baseline.background)

    @cached_property
    def undoing(self) -> set[str]:
        return {route.undone_by for route in self.routes.values() if route.undone_by}

    def identities(self, seen: Outcome, clean: Outcome) -> dict[Identity, list[Call]]:
        """A job's effects, with the items of a batch told apart as the clean run tells them."""
        telling = {route: self._telling(route, clean) for route in seen.counts}
        found: dict[Identity, list[Call]] = {}
        for call in seen.effects:
            values = tuple(seen.value(call, field) for field in telling[call.route])
            found.setdefault((call.route, values), []).append(call)
        return found

    def _telling(self, route: str, clean: Outcome) -> list[str]:
        effects = [call for call in clean.effects if call.route == route]
        references = {reference for call in clean.effects for reference in call.references}
        # The provider numbers its effects as they come, so those numbers name no item.
        return [
            field
            for field in sorted(self.baseline.steady.get(route, ()))
            if len(values := {clean.value(call, field) for call in effects}) > 1
            and not any(references.intersection(value.split("/")) for value in values)
        ]


def outcomes(history: History, background: Background, moment: str = "final") -> list[Outcome]:
    """One for each job, then one for the calls that name none."""
    history = history.before_probe()
    *owned, unowned = attribute(history, background)
    seen = history.observed(moment)
    found = []
    for index, (job, calls) in enumerate(zip(history.jobs, owned, strict=True)):
        if seen is None:
            found.append(Outcome(job, calls, {}))
            continue
        known = [*calls, *unowned]
        state = {name: spell_rows(rows, job, known) for name, rows in seen.state[index].items()}
        found.append(Outcome(job, calls, state, seen.escalated[index], seen.places[index]))
    return [*found, Outcome(NOBODY, unowned, {}, bool(seen and any(seen.escalated)))]


def spell_rows(rows: Rows, job: Job, calls: Sequence[Call]) -> str:
    """Rows as JSON, with a name in place of each id that differs from run to run."""
    names = {
        reference: f"{{{call.route}}}"
        for call in calls
        for reference in call.references
        if not reference.isdecimal()
    }
    named = [[names.get(v, v) if isinstance(v, str) else v for v in row] for row in rows]
    return anonymous(json.dumps(named, ensure_ascii=False, sort_keys=True), job)
