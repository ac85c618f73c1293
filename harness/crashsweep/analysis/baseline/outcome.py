"""What one job did in a run, in a form that can be compared with another job in another run."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from crashsweep.analysis.baseline.items import Effects, Pattern
from crashsweep.analysis.baseline.jobs import anonymous, attribute
from crashsweep.analysis.baseline.likeness import Translation, namer
from crashsweep.model.baseline import Baseline
from crashsweep.model.exchange import Call
from crashsweep.model.history import History, Job
from crashsweep.model.target import Query, Route, Rows

NOBODY = Job({})


@dataclass(frozen=True)
class Outcome:
    """One job's share of a history. Calls that name no job make an outcome of their own."""

    job: Job
    calls: Sequence[Call]
    # For a route with `same_as`, the route that it counts as.
    counted_as: Mapping[str, str]
    named: Callable[[str], str]
    state: Mapping[str, str] = field(default_factory=dict)
    escalated: bool = False
    places: Sequence[str] = ()
    stores: Sequence[str] = ()

    @cached_property
    def effects(self) -> list[Call]:
        return [call for call in self.calls if call.outcome == "effect"]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(map(self.route_of, self.effects))

    @cached_property
    def refused(self) -> set[str]:
        return {self.route_of(call) for call in self.calls if call.outcome == "refused"}

    def route_of(self, call: Call) -> str:
        return self.counted_as.get(call.route, call.route)

    def sent(self, route: str) -> Effects:
        return Effects([call for call in self.effects if self.route_of(call) == route], self.named)


@dataclass(frozen=True)
class Criteria:
    """What a trial is held to."""

    baseline: Baseline
    # Every recorded case, since a job may rightly end as another case does.
    cases: Sequence[Baseline]
    # The declared routes by name, each with the full names of the routes that it refers to.
    routes: Mapping[str, Route]
    can_escalate: bool = False
    # The horizon is the user's, or is long enough for any timer.
    horizon_trusted: bool = True
    # The `[state]` queries. None where there is no store to look at.
    queries: Sequence[Query] | None = ()

    def __getstate__(self) -> dict[str, object]:
        """What is cached holds functions, which do not pickle."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def with_baseline(self, **changes: Any) -> "Criteria":
        changed = replace(self.baseline, **changes)
        cases = [changed if case is self.baseline else case for case in self.cases]
        return replace(self, baseline=changed, cases=cases)

    def route(self, name: str) -> Route:
        method, _, path = name.partition(" ")
        return self.routes.get(name, Route.assumed(method, path) if path else Route(method, path))

    def undone_by(self, name: str) -> list[str]:
        """Of two routes that do one thing, each is undone by what undoes the other."""
        route = self.route(name if self.route(name).undone_by else self._counted(name))
        return [self._counted(undo) for undo in (route.undone_by, route.or_undone_by) if undo]

    @cached_property
    def undoing(self) -> set[str]:
        return {undo for name in self.routes for undo in self.undone_by(name)}

    @cached_property
    def clean(self) -> list[Outcome]:
        return self.outcomes(self.baseline.clean)

    @cached_property
    def of_cases(self) -> list["Criteria"]:
        """The criteria of each case, this one's first."""
        others = [case for case in self.cases if case is not self.baseline]
        return [self, *(Criteria(case, self.cases, self.routes) for case in others)]

    @cached_property
    def used(self) -> set[str]:
        """The routes that some case's clean run calls."""
        runs = (run for case in self.cases for run in (case.clean, *case.repeats))
        return {self._counted(call.route) for run in runs for call in run.each(Call)}

    @cached_property
    def patterns(self) -> list[dict[str, Pattern]]:
        """For each outcome of the clean run, by route."""
        clean = self.baseline.clean
        repeats = [(self.outcomes(run), Translation(clean, run)) for run in self.baseline.repeats]
        return [
            {
                name: Pattern.learn(
                    self.route(name),
                    outcome.sent(name),
                    [(again[index].sent(name), translation) for again, translation in repeats],
                )
                for name in outcome.counts
            }
            for index, outcome in enumerate(self.clean)
        ]

    def outcomes(self, history: History, moment: str = "final") -> list[Outcome]:
        """One for each job, then one for the calls that name none."""
        history = history.before_probe()
        *owned, unowned = attribute(history, self.baseline.idle_profile)
        seen, named = history.observed(moment), names_of(history, self._counted)
        counted_as = {name: route.same_as for name, route in self.routes.items() if route.same_as}
        found = []
        for index, (job, calls) in enumerate(zip(history.jobs, owned, strict=True)):
            if seen is None:
                found.append(Outcome(job, calls, counted_as, named))
                continue
            known = [*calls, *unowned]
            state = {
                name: spell_rows(rows, job, known, self._counted)
                for name, rows in seen.state[index].items()
            }
            left = seen.escalated[index], seen.places[index], seen.stores[index]
            found.append(Outcome(job, calls, counted_as, named, state, *left))
        escalated = bool(seen and any(seen.escalated))
        return [*found, Outcome(NOBODY, unowned, counted_as, named, escalated=escalated)]

    def _counted(self, name: str) -> str:
        return self.route(name).same_as or name


def _references(calls: Sequence[Call], counted: Callable[[str], str]) -> dict[str, str]:
    """The provider numbers its effects as they come, so each is named for its route instead."""
    return {
        reference: f"{{{counted(call.route)}}}"
        for call in calls
        for reference in call.references
        if not reference.isdecimal()
    }


def names_of(history: History, counted: Callable[[str], str] = str) -> Callable[[str], str]:
    """Replaces the ids of a run's jobs and effects with names that are the same in every run."""
    of_jobs, references = namer(history), _references(list(history.each(Call)), counted)
    word = re.compile(r"[\w-]+")
    return lambda text: (
        references.get(text)
        or of_jobs(word.sub(lambda found: references.get(found[0], found[0]), text))
    )


def spell_rows(
    rows: Rows, job: Job, calls: Sequence[Call], counted: Callable[[str], str] = str
) -> str:
    """Rows as JSON, with a name in place of each id that differs from run to run."""
    names = _references(calls, counted)
    named = [[names.get(v, v) if isinstance(v, str) else v for v in row] for row in rows]
    return anonymous(json.dumps(named, ensure_ascii=False, sort_keys=True), job)
