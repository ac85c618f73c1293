"""What one job did in a run, in a form that can be compared with another job in another run."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import permutations
from typing import Any

from crashsweep.analysis.baseline.items import Effects, Pattern
from crashsweep.analysis.baseline.jobs import anonymous, attribute
from crashsweep.analysis.baseline.likeness import Fresh, Translation, fresh_columns
from crashsweep.analysis.baseline.names import job_name, names_of, references
from crashsweep.analysis.baseline.times import Span, span_of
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
    span: Span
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
        calls = [call for call in self.effects if self.route_of(call) == route]
        return Effects(calls, self.named, self.span)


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

    def translation(self, history: History) -> Translation:
        probed = history.observed("probed")
        return Translation(self.baseline.clean, history.before_probe(), self._fresh, probed)

    @cached_property
    def _fresh(self) -> Fresh:
        return fresh_columns(self.baseline)

    @cached_property
    def patterns(self) -> list[dict[str, Pattern]]:
        """For each outcome of the clean run, by route."""
        repeats = [(self.outcomes(run), self.translation(run)) for run in self.baseline.repeats]
        retried = self.outcomes(self.baseline.retried) if self.baseline.retried else None
        return [
            {
                name: Pattern.learn(
                    self.route(name),
                    outcome.sent(name),
                    [(again[index].sent(name), translation) for again, translation in repeats],
                    retried[index].sent(name) if retried else None,
                    self.next_job.sent(name) if self.next_job and index == 0 else None,
                )
                for name in outcome.counts
            }
            for index, outcome in enumerate(self.clean)
        ]

    @cached_property
    def next_job(self) -> Outcome | None:
        """What a job does that follows the first ones, with no fault."""
        return self.with_later_calls(self.baseline.second)[1]

    @cached_property
    def next_patterns(self) -> dict[str, Pattern]:
        """Only what is alike in it and in a first job can be foretold."""
        assert self.next_job
        runs = [self.outcomes(run)[0] for run in (self.baseline.clean, *self.baseline.repeats)]
        return {
            name: Pattern.learn(
                self.route(name),
                self.next_job.sent(name),
                [(run.sent(name), self.as_it_is) for run in runs if run.counts[name]],
            )
            for name in self.next_job.counts
            if runs[0].counts[name]
        }

    @cached_property
    def as_it_is(self) -> Translation:
        return Translation(self.baseline.clean, self.baseline.clean)

    @cached_property
    def orders(self) -> list[list[tuple[str, str]]]:
        """For each job, the pairs of routes of which one is done before the other begins."""
        baseline = self.baseline
        runs = [self.clean, *map(self.outcomes, (*baseline.repeats, *baseline.raced))]
        return [
            [
                (one, other)
                for one, other in permutations(clean.counts, 2)
                if not any(self.route(n).any_order or n in self.undoing for n in (one, other))
                and all(_precedes(run[index], one, other) for run in runs)
            ]
            for index, clean in enumerate(self.clean[:-1])
        ] + [[]]

    def outcomes(self, history: History, moment: str = "final") -> list[Outcome]:
        """One for each job, then one for the calls that name none."""
        history = history.before_probe()
        *owned, unowned = attribute(history, self.baseline.idle_profile)
        seen = history.observed(moment)
        counted_as = {name: route.same_as for name, route in self.routes.items() if route.same_as}
        reading = counted_as, names_of(history, self._counted), span_of(history)
        found = []
        for index, (job, calls) in enumerate(zip(history.jobs, owned, strict=True)):
            if seen is None:
                found.append(Outcome(job, calls, *reading))
                continue
            known = [*calls, *unowned]
            state = {
                name: spell_rows(rows, job, known, self._counted)
                for name, rows in seen.state[index].items()
            }
            left = seen.escalated[index], seen.places[index], seen.stores[index]
            found.append(Outcome(job, calls, *reading, state, *left))
        escalated = bool(seen and any(seen.escalated))
        return [*found, Outcome(NOBODY, unowned, *reading, escalated=escalated)]

    def with_later_calls(self, history: History) -> tuple[list[Outcome], Outcome | None]:
        """As `outcomes`, with the calls that came once the probe was enqueued; and the probe's."""
        first = self.outcomes(history)
        if not history.jobs[-1].probe:
            return first, None
        earlier = {call.number for call in history.before_probe().each(Call)}
        *owned, own, unowned = (
            [c for c in calls if c.number not in earlier and c.at < self.baseline.next_cycle]
            for calls in attribute(history, self.baseline.idle_profile)
        )
        later, pool = [*owned, []], 0 if len(owned) == 1 else -1
        # A call that names no job is the first jobs' for as long as they lack one.
        lacking = self.clean[pool].counts - first[pool].counts
        lacking -= replace(first[pool], calls=later[pool]).counts
        for call in unowned:
            route = first[pool].route_of(call)
            (later[pool] if lacking[route] > 0 else own).append(call)
            lacking[route] -= call.outcome == "effect"
        named, span = names_of(history, self._counted), span_of(history)
        whole = [
            replace(outcome, calls=[*outcome.calls, *calls], named=named, span=span)
            if calls
            else outcome
            for outcome, calls in zip(first, later, strict=True)
        ]

        def as_first(text: str) -> str:
            return named(text).replace(job_name(len(owned)), job_name(0))

        own.sort(key=lambda call: call.number)
        return whole, Outcome(history.jobs[-1], own, first[0].counted_as, as_first, span)

    def _counted(self, name: str) -> str:
        return self.route(name).same_as or name


def _precedes(outcome: Outcome, one: str, other: str) -> bool:
    first, second = outcome.sent(one).calls, outcome.sent(other).calls
    return bool(first and second) and first[-1].number < second[0].number


def spell_rows(
    rows: Rows, job: Job, calls: Sequence[Call], counted: Callable[[str], str] = str
) -> str:
    """Rows as JSON, with a name in place of each id that differs from run to run."""
    names = references(calls, counted)
    named = [[names.get(v, v) if isinstance(v, str) else v for v in row] for row in rows]
    return anonymous(json.dumps(named, ensure_ascii=False, sort_keys=True), job)
