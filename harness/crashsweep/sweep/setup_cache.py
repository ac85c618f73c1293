"""What `setup` left, kept between commands for as long as nothing that it looked at has changed."""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from crashsweep.config.options import Options
from crashsweep.hosting.binaries import cache_folder
from crashsweep.hosting.choose import identity
from crashsweep.hosting.workspace import PREFIX
from crashsweep.lane.messages import RigConfig, SetupSnapshot
from crashsweep.model.target import Target
from crashsweep.stores.registry import programs
from crashsweep.sweep.archive import DEFAULT_FOLDER, shown
from crashsweep.system.filetrace import Touched

KEPT = 8
# Variables that say where a command was typed, and nothing of how it is to run.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|M(AKE)?FLAGS|MAKELEVEL"
    r"|(TERM_|SSH_|TMUX|VSCODE_|PYTEST_).*"
)
# A compiled module is checked against its source, which is seen too.
_NOT_INPUTS = re.compile(rf"/(proc|sys|dev)(/|$)|.*/({PREFIX}|__pycache__(/|$))", re.DOTALL)
_OURS = (DEFAULT_FOLDER, "__pycache__", ".hypothesis", ".pytest_cache")


class SetupCache:
    def __init__(self, target: Target, options: Options, config: RigConfig) -> None:
        # On the real clock, the times that `setup` has stored would grow old.
        self.usable = bool(target.setup) and config.clock == "virtual"
        self._fresh = options.fresh
        outputs = filter(None, (*options.reports, options.output))
        self._outputs = {str(path.resolve()) for path in outputs}
        if self.usable:
            given = (target.setup, target.env, target.env_file, target.routes, target.providers)
            env = sorted(item for item in os.environ.items() if not _INCIDENTAL.fullmatch(item[0]))
            servers = identity(config.backend, programs(target.services))
            sources = (Path(__file__).parents[1] / "stores").rglob("*.py")
            code = sorted(_digest(path) for path in sources)
            key = repr((target.folder, given, target.services, env, servers, code))
            self._entry = cache_folder() / "setup" / hashlib.sha256(os.fsencode(key)).hexdigest()

    def restore(self, folder: Path) -> SetupSnapshot | str:
        """Copies the entry into `folder`, or says why `setup` must run."""
        if self._fresh or not self.usable:
            return ""
        try:
            manifest = json.loads((self._entry / "manifest.json").read_text())
            outputs = manifest["outputs"] = sorted({*manifest["outputs"], *self._outputs})
            if manifest["epoch"] < time.time() + 3600:
                return "its last result is from an earlier week"
            if changed := next(iter(_changes(manifest, outputs)), None):
                return f"{shown(Path(changed))} has changed"
            shutil.copytree(self._entry / "stores", folder, dirs_exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._entry, delete=False) as anew:
                json.dump(manifest, anew)
            Path(anew.name).replace(self._entry / "manifest.json")
        except (OSError, ValueError, LookupError):
            for half in folder.iterdir():
                shutil.rmtree(half)
            return ""
        return SetupSnapshot(folder, manifest["epoch"])

    def keep(self, setup: SetupSnapshot) -> None:
        """Before any worker has run. A cache that cannot be written costs only time."""
        if not self.usable:
            return
        shutil.rmtree(self._entry, ignore_errors=True)
        with suppress(OSError):
            if not (setup.touched and (manifest := self._manifest(setup.touched))):
                return
            home = self._entry.parent
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=home) as scratch:
                # The rename shows other commands all of it or none.
                shutil.copytree(setup.folder, (entry := Path(scratch, "entry")) / "stores")
                (entry / "manifest.json").write_text(json.dumps(manifest | {"epoch": setup.epoch}))
                (entry / "seconds").write_text(f"{time.time() - setup.touched.since:.0f}")
                entry.rename(self._entry)
            for old in sorted(home.iterdir(), key=_worth)[:-KEPT]:
                shutil.rmtree(old, ignore_errors=True)

    def _manifest(self, touched: Touched) -> dict[str, Any] | None:
        """None if something else changed an input while `setup` ran."""
        files, listings = {}, {}
        for path in touched.seen - (touched.logs - touched.read):
            if not _NOT_INPUTS.match(path):
                files[path] = stamp = _stamp(path)
                if len(stamp) > 1:
                    if stamp[3] / 1e9 > touched.since and path not in touched.written:
                        return None
                    stamp.append(_digest(Path(path)))
        outputs = sorted(self._outputs | touched.logs)
        for folder, then in touched.listed.items():
            if not _NOT_INPUTS.match(folder) and Path(folder).is_dir():
                listings[folder] = now = _listing(folder)
                if _differ(folder, then, now, {*outputs, *touched.written}):
                    return None
        return {"files": files, "listings": listings, "outputs": outputs}


def _worth(entry: Path) -> float:
    """When it was last used, and for each second that it spares a few minutes more."""
    with suppress(OSError, ValueError):
        return entry.stat().st_mtime + 300 * int((entry / "seconds").read_text())
    return time.time()


def _changes(manifest: dict[str, Any], outputs: Collection[str]) -> Iterable[str]:
    for path, then in manifest["files"].items():
        now = _stamp(path)
        # A checkout gives an unchanged file new times.
        if now != then[:4] and not (then[1:] and now[:2] == then[:2] and _digest(path) == then[4]):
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


def _digest(path: str | Path) -> str:
    with suppress(PermissionError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"
