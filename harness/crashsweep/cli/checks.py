"""The user's own checks, from the conftest.py files in which pytest would find them."""

import configparser
import functools
import importlib
import inspect
import os
import shlex
import sys
import tomllib
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from crashsweep.analysis.checks.judge import Check
from crashsweep.model.errors import UsageError
from crashsweep.model.history import History
from crashsweep.sweep.archive import shown

HOOK = "pytest_crashsweep_checks"
# In pytest's order. The first four are its own, and so count even when they are empty.
_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_CONFIG_FILES = (*_OWN_FILES, "pyproject.toml", "tox.ini", "setup.cfg")


class BrokenCheck(BaseException):
    """A check raised. Under `explore`, Hypothesis would take an `Exception` for a finding."""


def load_checks(target: Path, say: Callable[[str], None]) -> list[Check]:
    files = [folder / "conftest.py" for folder in reversed(target.parents)]
    # A conftest may be slow to import, or need what only the tests have.
    if not (hooked := set(filter(_mentions_the_hook, files))):
        return []
    root, settings = _root(target)
    files = [file for file in files if file.is_relative_to(root) and file.is_file()]
    if hooked.isdisjoint(files):
        return []
    paths = settings.get("pythonpath", ())
    for path in reversed(shlex.split(paths) if isinstance(paths, str) else paths):
        _prepend(root / path)
    checks: list[Check] = []
    for file in files:
        # Projects keep an empty conftest for this effect alone.
        _prepend(_import_root(file))
        if file in hooked and (found := _ask(file, target)):
            say(f"checks from {shown(file)}: {', '.join(map(_name, found))}")
            checks[:0] = map(_guarded, found)
    return checks


def _mentions_the_hook(file: Path) -> bool:
    try:
        return HOOK.encode() in file.read_bytes()
    except OSError:
        return False


def _root(target: Path) -> tuple[Path, Mapping[str, Any]]:
    """The folder above which `pytest TARGET` loads no conftest, and the settings there."""
    for folder in target.parents:
        for file in (folder / name for name in _CONFIG_FILES):
            if file.is_file() and (settings := _settings(file)) is not None:
                return folder, settings
    for name in ("pyproject.toml", "setup.py"):
        for folder in target.parents:
            if (folder / name).is_file():
                return folder, {}
    shared = Path(os.path.commonpath([Path.cwd(), target.parent]))
    return target.parent if shared == shared.parent else shared, {}


def _settings(file: Path) -> Mapping[str, Any] | None:
    found: Mapping[str, Any] | None
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.name == "pyproject.toml":
            table = tomllib.loads(text).get("tool", {}).get("pytest")
            found = table.get("ini_options", table) if table else None
        elif file.suffix == ".toml":
            found = tomllib.loads(text).get("pytest")
        else:
            ini = configparser.ConfigParser(interpolation=None, strict=False)
            ini.read_string(text, file.name)
            section = "tool:pytest" if file.suffix == ".cfg" else "pytest"
            found = ini[section] if ini.has_section(section) else None
    except (OSError, ValueError, configparser.Error) as error:
        raise UsageError(f"cannot read pytest's settings in {shown(file)}: {error}") from None
    return {} if found is None and file.name in _OWN_FILES else found


def _import_root(file: Path) -> Path:
    return next(
        folder
        for folder in file.parents
        if not (folder.name.isidentifier() and (folder / "__init__.py").is_file())
    )


def _prepend(folder: Path) -> None:
    if sys.path[0] != str(folder):
        sys.path.insert(0, str(folder))


@functools.cache
def _module(file: Path) -> ModuleType:
    name = ".".join(file.relative_to(_import_root(file)).with_suffix("").parts)
    if name == "conftest":
        # Every conftest outside a package has this one name.
        sys.modules.pop(name, None)
    module = importlib.import_module(name)
    if not file.samefile(module.__file__ or ""):
        raise ImportError(f"{name} is already the name of {module.__file__}")
    return module


def _ask(file: Path, target: Path) -> list[Check]:
    try:
        hook: Callable[..., object] = getattr(_module(file), HOOK, lambda: None)
        answer = hook(target=target) if "target" in inspect.signature(hook).parameters else hook()
        checks = list(answer) if isinstance(answer, Iterable) else answer
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest's skips and failures are no `Exception`
        raise UsageError(f"cannot load the checks in {shown(file)}: {_cause(error)}") from None
    if checks is not None and not (isinstance(checks, list) and all(map(callable, checks))):
        raise UsageError(f"{HOOK} in {shown(file)} must return a list of functions, not {answer!r}")
    return checks or []


def _guarded(check: Check) -> Check:
    @functools.wraps(check)
    def guarded(history: History) -> str | Iterable[str] | None:
        try:
            said = check(history)
            if said is None or isinstance(said, str):
                return said
            if isinstance(said, Iterable):
                return list(said)
        except (AssertionError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise BrokenCheck(
                f"the check {_name(check)} raised {_cause(error)} in the trial '{history.id}'"
            ) from None
        raise BrokenCheck(f"the check {_name(check)} returned {said!r}; return messages, or None")

    guarded.__name__ = _name(check)
    return guarded


def _name(check: Check) -> str:
    return getattr(check, "__name__", "check")


def _cause(error: BaseException) -> str:
    """The error, and the line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    places = (
        f" ({shown(Path(frame.filename))}:{frame.lineno})"
        for frame in frames
        if frame.filename not in (__file__, importlib.__file__) and frame.filename[0] != "<"
    )
    return f"{type(error).__name__}: {error}{next(places, '')}"
