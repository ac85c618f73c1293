"""The pytest plugin. Every pytest run imports this, so all else is imported when it is used."""

from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pytest

from crashsweep.provider.fixture import provider

if TYPE_CHECKING:
    from crashsweep.plugin.chaos import Chaos

__all__ = ["chaos_fixture", "provider"]

MARKER = "crashsweep"
# They came with pytest 9, as did numbers in its settings. Without them, an item has all its trials.
HAS_SUBTESTS = hasattr(pytest, "Subtests")
# Each is a flag, `--crashsweep-NAME`, and an ini setting, `crashsweep_NAME`.
LISTS = {
    "fault": "sweep this fault, or `all`, in place of the target's",
    "point": "only the points that match this glob",
}
VALUES = {
    "clock": "auto, virtual, exact or real",
    "polls": "how many polls recovery may take",
    "horizon": "how long recovery may take, such as 20s",
    "backend": "auto, docker or local",
    "network": "auto, toxiproxy or builtin",
    "start": "auto, warm or cold",
    "image": "run the app's commands in this image",
    "lanes": "trials at once (default: the cores, or 1 under xdist)",
    "output": "the folder for histories and logs",
}
SWITCHES = {
    "strict": "warnings fail too",
    "exhaustive": "run and watch every trial whole",
    "fresh": "use nothing from an earlier command",
}
# An item's lines for the summary. They travel on its report, which xdist sends to its controller.
NOTES = pytest.StashKey[list[str]]()


class _Hooks:
    @pytest.hookspec
    def pytest_crashsweep_checks(self, target: Path) -> Iterable[Callable[..., Any]] | None:
        """Return further checks for this target file: functions of a trial's history."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("crashsweep", "fault injection for background jobs")
    for name, text in LISTS.items():
        group.addoption(f"--crashsweep-{name}", action="append", metavar=name.upper(), help=text)
        parser.addini(f"crashsweep_{name}", text, type="linelist")
    for name, text in VALUES.items():
        group.addoption(f"--crashsweep-{name}", metavar=name.upper(), help=text)
        counts = name in ("lanes", "polls") and HAS_SUBTESTS
        kind: Literal["int", "string"] = "int" if counts else "string"
        parser.addini(f"crashsweep_{name}", text, type=kind, default=None)
    for name, text in SWITCHES.items():
        group.addoption(f"--crashsweep-{name}", action="store_true", help=text)
        parser.addini(f"crashsweep_{name}", text, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: runs real workers and servers under faults")
    if any(setting(config, name) for name in (*LISTS, *VALUES, *SWITCHES)):
        from crashsweep.plugin.sessions import options_of

        options_of(config)


def setting(config: pytest.Config, name: str) -> Any:
    try:
        value = config.getoption(f"crashsweep_{name}") or config.getini(f"crashsweep_{name}")
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"crashsweep_{name}: {error}") from None
    return str(value) if name in VALUES and value is not None else value


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_target(file_path):
        return None
    from crashsweep.plugin.collect import TargetFile

    return TargetFile.from_parent(parent, path=file_path)


def is_target(path: Path) -> bool:
    return f".{path.name}".endswith(".crashsweep.toml")


def pytest_itemcollected(item: pytest.Item) -> None:
    if "chaos" in getattr(item, "fixturenames", ()):
        item.add_marker(MARKER)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "teardown" and NOTES in item.stash:
        vars(report)["crashsweep_notes"] = item.stash[NOTES]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(
    report: pytest.CollectReport | pytest.TestReport, config: pytest.Config
) -> tuple[str, str, str] | None:
    """Points are counted, and listed under -v. Their item tells the failure, once, as a window."""
    if not (HAS_SUBTESTS and isinstance(report, pytest.SubtestReport)):
        return None
    if not is_target(Path(report.fspath)):
        return None
    outcome = "xfailed" if hasattr(report, "wasxfail") else report.outcome
    if config.get_verbosity(pytest.Config.VERBOSITY_SUBTESTS) <= 0:
        return f"subtests {outcome}", "", ""
    return f"subtests {outcome}", "u", f"SUB{outcome.upper()}[{report.context.msg}]"


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    notes = [line for report in reports for line in getattr(report, "crashsweep_notes", ())]
    if notes:
        terminalreporter.section("crashsweep")
        terminalreporter.line("\n".join(dict.fromkeys(notes)))


# Under its own name it would be replaced by the `chaos` module, once that is imported.
@pytest.fixture(name="chaos")
def chaos_fixture(request: pytest.FixtureRequest) -> "Chaos":
    """Runs trials, sweeps and searches of a target file."""
    from crashsweep.plugin.chaos import Chaos

    return Chaos(request.node)
