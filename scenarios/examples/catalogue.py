"""Reading each example's `expected.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SCENARIOS = Path(__file__).resolve().parent.parent
GROUPS = ("frameworks", "bugs", "stacks", "stores", "recipes", "apps")


@dataclass(frozen=True)
class Sweep:
    """One `crashsweep run`, and what it must report."""

    name: str
    verdict: str
    target: str = "crashsweep.toml"
    # A requirements file, a package.json, a go.mod or a go-programs.txt.
    packages: str | None = None
    arguments: Sequence[str] = ()
    # Each check that fails, accepted or not, and every fault under which it does.
    found: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Trials by id, and how each of their findings' messages starts. An empty list means none.
    trials: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # How the message starts of each failure that belongs to no trial, such as the clean run's.
    problems: Sequence[str] = ()
    # How each reason starts for which a trial may be inconclusive.
    doubts: Sequence[str] = ()
    # A recipe to take out first. Some finding's `fix` must then name it.
    without: str | None = None


@dataclass(frozen=True)
class Example:
    folder: Path
    sweeps: tuple[Sweep, ...]
    # What to install, and a command that succeeds once it is there.
    needs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # It names a real host, so it runs with no network wherever that can be arranged.
    isolate: bool = False
    # An environment variable that names a checkout, with its packages installed in its `.venv`.
    source: str | None = None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def group(self) -> str:
        return self.folder.parent.name


def everything() -> list[Example]:
    files = (
        file for group in GROUPS for file in sorted(SCENARIOS.glob(f"{group}/*/expected.toml"))
    )
    return [_read(file) for file in files]


def find(name: str) -> list[Example]:
    """The examples of a group, or the one of that name."""
    examples = everything()
    if found := [example for example in examples if name in (example.group, example.name)]:
        return found
    known = ", ".join([*GROUPS, *(example.name for example in examples)])
    raise LookupError(f"there is no example or group {name!r}; choose from {known}")


def _read(file: Path) -> Example:
    table = tomllib.loads(file.read_text(encoding="utf-8"))
    shared = {key: table.pop(key) for key in ("packages", "arguments") if key in table}
    sweeps = tuple(Sweep(name, **shared | keys) for name, keys in table.pop("sweep").items())
    return Example(file.parent, sweeps, **table)
