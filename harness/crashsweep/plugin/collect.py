"""A target file as pytest sees it: an item for each case and fault, a subtest for each point."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from crashsweep.model.errors import UsageError
from crashsweep.model.load import load_target
from crashsweep.model.options import chosen_faults
from crashsweep.model.result import Report, TrialResult
from crashsweep.model.target import Target
from crashsweep.plugin import MARKER
from crashsweep.plugin.sessions import Sessions, checks_of, options_of, without_traceback
from crashsweep.report import summary, terminal

if TYPE_CHECKING:
    from crashsweep.engine.sweep import Sweep


class TargetItem(pytest.Function):
    """A function, so that it has the `subtests` fixture, that reports as its target file."""

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"


class TargetFile(pytest.File):
    _sweep: "Sweep | None" = None

    def collect(self) -> Iterator[pytest.Item]:
        try:
            target = load_target(self.path)
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        for case in target.cases:
            for fault in chosen_faults(target, options_of(self.config)):
                yield self._item(f"{fault}[{case.name}]", self._sweeping(target, case.name, fault))
        if target.accepts:
            yield self._item("accepts", self._accepting(target))

    def _item(self, name: str, function: Callable[..., None]) -> pytest.Item:
        item = TargetItem.from_parent(self, name=name, callobj=function)
        item.add_marker(MARKER)
        return item

    def _ready(self, item: pytest.Item, target: Target) -> "Sweep":
        from crashsweep.engine.sweep import Sweep

        session = Sessions.of(self.config).get(target, {})
        # The results so far are kept, though the session may be a new one.
        self._sweep = self._sweep or Sweep(session, checks_of(item, target))
        self._sweep.session = session
        return self._sweep

    def _sweeping(self, target: Target, case: str, fault: str) -> Callable[..., None]:
        def sweep_one_fault(request: pytest.FixtureRequest, subtests: pytest.Subtests) -> None:
            __tracebackhide__ = True
            with without_traceback():
                sweep = self._ready(request.node, target)
                trials = sweep.run(sweep.families(case, fault))
            survey, frame = sweep.session.survey, sweep.session.report()
            problems = (survey.problems[case],) if case in survey.problems else ()
            if not trials and not problems:
                if not sweep.whole():
                    pytest.fail("INCONCLUSIVE no point takes any of the faults", pytrace=False)
                pytest.skip(f"no point of this job takes {fault}")
            real_s = sum(trial.real_s for trial in trials)
            report = replace(frame, cases=(survey.cases[case],), problems=problems, real_s=real_s)
            _conclude(replace(report, trials=tuple(trials)), request, subtests)

        return sweep_one_fault

    def _accepting(self, target: Target) -> Callable[..., None]:
        def accepted_failures_still_occur(request: pytest.FixtureRequest) -> None:
            __tracebackhide__ = True
            with without_traceback():
                sweep = self._ready(request.node, target)
                uses = sweep.accepts(sweep.run(sweep.accepted_families()))
            if stale := replace(sweep.session.report(), accepts=uses).stale:
                lines = [f"STALE ACCEPT {use.entry}: {summary.stale(use)}" for use in stale]
                pytest.fail("\n".join(lines), pytrace=False)

        return accepted_failures_still_occur


def _conclude(report: Report, request: pytest.FixtureRequest, subtests: pytest.Subtests) -> None:
    __tracebackhide__ = True
    # Under -x a failed subtest would end the item before it has told the whole story.
    for trial in () if request.config.getoption("maxfail") else report.trials:
        with subtests.test(trial.id):
            _judge(trial)
    text = terminal.render(report)
    if report.verdict != "pass":
        pytest.fail(f"{report.verdict.upper()} {summary.headline(report)}\n\n{text}", pytrace=False)
    request.node.add_report_section("call", "crashsweep", text)
    findings = [finding for trial in report.trials for finding in trial.findings]
    for check, message in dict.fromkeys((f.check, f.message) for f in findings if not f.accepted):
        request.node.warn(pytest.PytestWarning(f"{check}: {message}"))
    if reasons := [finding.accepted for finding in findings if finding.accepted]:
        pytest.xfail("; ".join(dict.fromkeys(reasons)))


def _judge(trial: TrialResult) -> None:
    __tracebackhide__ = True
    open_findings = [f"{f.check}: {f.message}" for f in trial.findings if f.accepted is None]
    if trial.verdict == "inconclusive":
        pytest.fail(f"INCONCLUSIVE {trial.reason}", pytrace=False)
    if trial.verdict == "fail":
        pytest.fail("\n".join(open_findings), pytrace=False)
    for finding in trial.findings:
        if finding.accepted:
            pytest.xfail(finding.accepted)
