"""How pytest counts trials, which are subtests, towards --maxfail and in JUnit."""

from pathlib import Path
from typing import Any

import pytest

from crashsweep.plugin import is_target

_NAME = "crashsweep-tally"


class Tally:
    def __init__(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager

    @classmethod
    def install(cls, config: pytest.Config) -> None:
        """Once pytest's own plugins are configured."""
        if config.pluginmanager.has_plugin(_NAME):
            return
        config.pluginmanager.register(cls(config), _NAME)
        for plugin in config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "LogXML":
                _give_each_trial_a_case(plugin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A trial's failure is its item's, so what pytest is about to add is taken off first.

        Otherwise --maxfail would end the item at that trial, before it has told its story.
        """
        if report.failed and _is_trial(report):
            for name, count in (("session", "testsfailed"), ("dsession", "countfailures")):
                if counter := self._plugins.get_plugin(name):
                    setattr(counter, count, getattr(counter, count) - 1)


def _give_each_trial_a_case(junit: Any) -> None:
    """pytest would pile an item's subtests into its one test case, yet count each as a test.

    It has no hook for this, and other ids on the reports would upset --lf, xdist and the progress.
    """
    case_of = junit.node_reporter

    def node_reporter(report: Any) -> Any:
        if not _is_trial(report):
            return case_of(report)
        trial = f"[{report.context.msg}]"
        case = case_of(report.nodeid + trial)
        case.add_attribute("name", report.nodeid.rpartition("::")[2] + trial)
        return case

    junit.node_reporter = node_reporter


def _is_trial(report: object) -> bool:
    return isinstance(report, pytest.SubtestReport) and is_target(Path(report.fspath))
