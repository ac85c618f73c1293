"""A target file as pytest sees it: an item for each case and fault, a subtest for each point."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crashsweep.config.load import load_target
from crashsweep.config.options import chosen_faults
from crashsweep.model.errors import UsageError
from crashsweep.model.result import Problem
from crashsweep.model.target import Target
from crashsweep.plugin import HAS_SUBTESTS, MARKER
from crashsweep.plugin.outcomes import PointReporter, conclude, conclude_accepts, fail
from crashsweep.plugin.sessions import Sessions, checks_of, options_of, without_traceback

if TYPE_CHECKING:
    from crashsweep.sweep.run import Sweep

Body = Callable[[pytest.Item, "pytest.Subtests | None"], None]


class TargetItem(pytest.Function):
    """A function, so that it has the `subtests` fixture, that reports as its target file."""

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid.replace("::", " ")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        """The summary gets one line, where in CI it would repeat the whole story."""
        shown = super().repr_failure(excinfo)
        if excinfo.errisinstance(pytest.fail.Exception):
            headline = str(excinfo.value).partition("\n")[0]
            if crash := getattr(shown, "reprcrash", None):
                crash.path, crash.lineno, crash.message = str(self.path), 1, headline
        return shown


def _item(parent: pytest.Collector, name: str, body: Body) -> pytest.Item:
    def run(subtests: "pytest.Subtests | None") -> None:
        body(item, subtests)

    function = run if HAS_SUBTESTS else lambda: run(None)
    item = TargetItem.from_parent(parent, name=name, callobj=function)
    # The project's autouse fixtures are for its own tests: a replay would not have them.
    item.fixturenames[:] = ["subtests"] if HAS_SUBTESTS else []
    item.add_marker(MARKER)
    return item


class TargetCase(pytest.Collector):
    parent: "TargetFile"

    def collect(self) -> Iterator[pytest.Item]:
        for fault in chosen_faults(self.parent.target, options_of(self.config)):
            yield _item(self, fault, partial(self.parent.run, self.name, fault))


class TargetFile(pytest.File):
    target: Target
    _sweep: "Sweep | None" = None
    # What stops every item is told in full once: each message, and the item that told it.
    _told: dict[str, str]

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            self.target, self._told = load_target(self.path), {}
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        for case in self.target.cases:
            yield TargetCase.from_parent(self, name=case.name)
        if self.target.accepts:
            yield _item(self, "accepts", self._check_accepts)

    def run(
        self, case: str, fault: str, item: pytest.Item, subtests: "pytest.Subtests | None"
    ) -> None:
        sweep, points = self._ready(item), PointReporter(item, subtests)
        recorded = sweep.session.recorded
        if case in recorded.problems:
            self._stop(item, recorded.problems[case])
        if not (equivalents := sweep.equivalents(case, fault)):
            if not recorded.problems and not sweep.whole():
                fail("INCONCLUSIVE no point matches --crashsweep-point, or takes these faults")
            pytest.skip(f"no point of this job takes {fault}")
        with without_traceback():
            trials = sweep.run(equivalents, lambda trial, done, total: points.report(trial))
        for trial in trials:
            points.report(trial)
        report = replace(sweep.session.report(), cases=(recorded.cases[case],), problems=())
        conclude(item, replace(report, trials=tuple(trials)))

    def _check_accepts(self, item: pytest.Item, _: object) -> None:
        sweep = self._ready(item)
        for problem in sweep.session.recorded.problems.values():
            self._stop(item, problem)
        with without_traceback():
            trials = sweep.run(sweep.accepted_trials())
        report = sweep.session.report()
        conclude_accepts(replace(report, trials=tuple(trials), accepts=sweep.accepts(trials)))

    def _ready(self, item: pytest.Item) -> "Sweep":
        from crashsweep.sweep.run import Sweep

        with without_traceback(lambda text: self._once(item, text)):
            session = Sessions.of(self.config).get(self.target, {})
        # The results so far are kept, though the session may be a new one.
        earlier = self._sweep or Sweep(session, checks_of(item, self.target))
        self._sweep = replace(earlier, session=session)
        return self._sweep

    def _stop(self, item: pytest.Item, problem: Problem) -> None:
        word = "" if problem.verdict == "fail" else "INCONCLUSIVE "
        fail(self._once(item, word + problem.message))

    def _once(self, item: pytest.Item, text: str) -> str:
        teller = self._told.setdefault(text, item.nodeid)
        first, _, rest = text.partition("\n")
        return f"{first}\n(the rest is under {teller})" if rest and teller != item.nodeid else text
