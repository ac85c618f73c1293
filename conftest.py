"""The skips that CI allows. Under `.ci/run`, any other fails the run."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

import pytest


def allowed() -> Iterator[tuple[str, str]]:
    """Each is a glob of `TEST: MESSAGE`, and why no installation would let that test run here."""
    if "PRIVATE_ENGINE" not in os.environ:
        yield "tests/containers/*", "they run again under the private engine"
    if sys.platform != "linux":
        for message in ("*needs Linux", "*/proc*", "*the virtual clock", "*static libc"):
            yield f"*: {message}", "this is not Linux"
    if os.geteuid() != 0:
        yield "*: only root can *", "this is not root"
    if sys.platform != "linux" or (shutil.which("unshare") and shutil.which("ip")):
        yield "*: pid namespaces cannot be made here", "the kernel refuses namespaces"
        yield "*: * needs `unshare --net` and `ip`", "the kernel refuses namespaces"
    yield "*: the virtual clock needs *, which this kernel does not *", "it takes another kernel"


class Skips:
    """Under xdist, the controller gets the reports of every worker, those of collection too."""

    def __init__(self) -> None:
        # Each skip, and why it is allowed or None.
        self.seen: dict[str, str | None] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.skipped and not hasattr(report, "wasxfail"):
            assert isinstance(report.longrepr, tuple)
            skip = f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}"
            self.seen[skip] = next(
                (why for glob, why in allowed() if fnmatchcase(skip, glob)), None
            )

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and not all(self.seen.values()):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.seen:
            terminalreporter.section("skips, against the list in conftest.py")
        for reason, count in Counter(filter(None, self.seen.values())).items():
            terminalreporter.line(f"{count} allowed: {reason}")
        for skip, why in self.seen.items():
            if not why:
                terminalreporter.line(f"NOT ALLOWED {skip}", red=True)


def pytest_configure(config: pytest.Config) -> None:
    if os.environ.get("CRASHSWEEP_STRICT_SKIPS") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Skips())
