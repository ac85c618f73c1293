"""The pytest plugin. Every pytest run imports this, so all else is imported when it is used."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crashsweep.provider.fixture import provider

if TYPE_CHECKING:
    from crashsweep.plugin.chaos import Chaos

__all__ = ["chaos", "provider"]

MARKER = "crashsweep"
# Each is a flag, `--crashsweep-NAME`, and an ini setting, `crashsweep_NAME`.
LISTS = {
    "fault": "sweep this fault, or `all`, in place of the target's",
    "point": "only the points that match this glob",
}
VALUES = {
    "clock": "auto, virtual or real",
    "horizon": "how long recovery may take, such as 20s",
    "backend": "auto, docker or local",
    "network": "auto, toxiproxy or builtin",
    "lanes": "trials at once (default: the cores, or 1 under xdist)",
    "output": "the folder for histories and logs",
}
SWITCHES = {"strict": "warnings fail too", "exhaustive": "let no trial share a result"}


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
        parser.addini(f"crashsweep_{name}", text)
    for name, text in SWITCHES.items():
        group.addoption(f"--crashsweep-{name}", action="store_true", help=text)
        parser.addini(f"crashsweep_{name}", text, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: runs real workers and servers under faults")
    if any(setting(config, name) for name in (*LISTS, *VALUES)):
        from crashsweep.plugin.sessions import options_of

        options_of(config)


def setting(config: pytest.Config, name: str) -> Any:
    return config.getoption(f"crashsweep_{name}") or config.getini(f"crashsweep_{name}")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not f".{file_path.name}".endswith(".crashsweep.toml"):
        return None
    from crashsweep.plugin.collect import TargetFile

    return TargetFile.from_parent(parent, path=file_path)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "chaos" in getattr(item, "fixturenames", ()):
        item.add_marker(MARKER)


@pytest.fixture
def chaos(request: pytest.FixtureRequest) -> "Chaos":
    """Runs trials, sweeps and searches of a target file."""
    from crashsweep.plugin.chaos import Chaos

    return Chaos(request.node)
