"""The files and variables that a command has read, and whether any has changed since."""

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from crashsweep.config.options import Options
from crashsweep.hosting.workspace import PREFIX
from crashsweep.sweep.archive import DEFAULT_FOLDER
from crashsweep.system.filetrace import Touched

# Variables that say where a command was typed, and nothing of how it is to run.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|M(AKE)?FLAGS|MAKELEVEL"
    r"|(TERM_|SSH_|TMUX|VSCODE_|PYTEST_).*"
)
# A compiled module is checked against its source, which is seen too. A JVM lists the running ones.
_NOT_INPUTS = re.compile(
    rf"/(proc|sys|dev)(/|$)|.*/({PREFIX}|hsperfdata_|__pycache__(/|$))", re.DOTALL
)
_OURS = (DEFAULT_FOLDER, "__pycache__", ".hypothesis", ".pytest_cache")


def variables() -> list[tuple[str, str]]:
    return sorted(item for item in os.environ.items() if not _INCIDENTAL.fullmatch(item[0]))


def outputs_of(options: Options) -> set[str]:
    return {str(path.resolve()) for path in filter(None, (*options.reports, options.output))}


def manifest_of(touched: Touched, ours: set[str]) -> dict[str, Any] | None:
    """None if something else changed an input while the command ran."""
    files, listings = {}, {}
    for path in touched.seen - (touched.logs - touched.read):
        if not _NOT_INPUTS.match(path):
            files[path] = stamp = _stamp(path)
            if len(stamp) > 1:
                if stamp[3] / 1e9 > touched.since and path not in touched.written:
                    return None
                stamp.append(digest(Path(path)))
    outputs = sorted(ours | touched.logs)
    for folder, then in touched.listed.items():
        if not _NOT_INPUTS.match(folder) and Path(folder).is_dir():
            listings[folder] = now = _listing(folder)
            if _differ(folder, then, now, {*outputs, *touched.written}):
                return None
    return {"files": files, "listings": listings, "outputs": outputs}


def changes(manifest: dict[str, Any], outputs: Collection[str]) -> Iterable[str]:
    for path, then in manifest["files"].items():
        now = _stamp(path)
        # A checkout gives an unchanged file new times.
        if now != then[:4] and not (then[1:] and now[:2] == then[:2] and digest(path) == then[4]):
            yield path
    for folder, then in manifest["listings"].items():
        yield from _differ(folder, then, _listing(folder), outputs)


def _differ(folder: str, then: list[str], now: list[str], outputs: Collection[str]) -> list[str]:
    paths = (f"{folder}/{name}" for name in sorted({*then} ^ {*now}) if name not in _OURS)
    return [
        path
        for path in paths
        if not _NOT_INPUTS.match(path) and not any(f"{o}/".startswith(f"{path}/") for o in outputs)
    ]


def _listing(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(each.name for each in Path(folder).iterdir())
    return []


def _stamp(path: str) -> list[Any]:
    try:
        status = Path(path).stat()
    except OSError:
        return ["missing"]
    if not stat.S_ISREG(status.st_mode):
        return ["folder" if stat.S_ISDIR(status.st_mode) else "other"]
    return ["file", status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest(path: str | Path) -> str:
    with suppress(PermissionError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"
