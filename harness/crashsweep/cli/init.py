"""`crashsweep init`: a first target file. What it knows of frameworks is in `init-templates/`."""

import os
import re
import tomllib
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from string import Template

from crashsweep.cli import output
from crashsweep.model.errors import CannotRun, UsageError
from crashsweep.report.text import visible

TEMPLATES = Path(__file__).with_name("init-templates")
SCHEMA = Path(__file__).parents[1] / "target.schema.json"
GENERIC = "generic"

_MANIFEST = re.compile(r"pyproject\.toml|.*requirements.*\.(txt|in)|Pipfile|package\.json")
# Any other name could not stand in a command unquoted.
_SOURCE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*\.(py|[cm]?js|ts)")
_NOT_THE_APP = {"node_modules", "site-packages", "build", "dist", "test", "tests", "docs"}
_HEAD_BYTES = 200_000

Files = Mapping[PurePath, str]


@dataclass(frozen=True)
class Framework:
    """One table of `frameworks.toml`, which explains the fields."""

    name: str
    title: str
    imports: str
    app: str
    task: str
    file: str = "tasks.py"


def init(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    path = folder / "crashsweep.toml"
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise UsageError(f"{folder} is not a folder")
    files = dict(_files(folder))
    framework = _detect(files)
    template = (TEMPLATES / f"{framework.name if framework else GENERIC}.toml").read_text()
    body = Template(template).substitute(_names(framework, files) if framework else {})
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(f"#:schema {_schema(folder)}\n{body}")
    except FileExistsError:
        raise UsageError(f"{path} exists, and is left as it is") from None
    except OSError as error:
        raise CannotRun(f"cannot write {path}: {error.strerror}") from None
    shown = visible(str(path))
    found = f"for {framework.title}" if framework else "for any worker: no known framework is here"
    output.show(
        f"wrote {shown}, {found}\n"
        "  1. Check its `worker` and `enqueue` commands, which are guesses.\n"
        "  2. Have the job send its HTTP calls to $PROVIDER_URL.\n"
        f"  3. `crashsweep points {shown}` runs one job and lists its points.\n"
        f"  4. `pytest {shown}` or `crashsweep run {shown}` sweeps them."
    )
    return 0


def _files(folder: Path) -> Iterator[tuple[PurePath, str]]:
    """The project's sources and manifests, from the top down."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_THE_APP)
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        for name in sorted(names):
            path = Path(root, name)
            relative = path.relative_to(folder)
            with suppress(OSError):
                if (_is_source(relative) or _MANIFEST.fullmatch(name)) and path.is_file():
                    with path.open(encoding="utf-8-sig", errors="replace") as file:
                        yield relative, file.read(_HEAD_BYTES)


def _is_source(path: PurePath) -> bool:
    return bool(_SOURCE.fullmatch(path.as_posix())) and not path.name.startswith("test_")


def _detect(files: Files) -> Framework | None:
    """The framework that most sources import, or else one that a manifest names."""
    tables = tomllib.loads((TEMPLATES / "frameworks.toml").read_text())

    def evidence(framework: Framework) -> tuple[int, bool]:
        named = re.compile(rf"^[^#\n]*(?<![\w.-]){framework.name}(?![\w.-])", re.I | re.M)
        manifests = (text for path, text in files.items() if not _is_source(path))
        return len(list(_search(framework.imports, files))), any(map(named.search, manifests))

    best = max((Framework(name, **table) for name, table in tables.items()), key=evidence)
    return best if any(evidence(best)) else None


def _search(pattern: str, files: Files) -> Iterator[tuple[PurePath, re.Match[str]]]:
    for path, text in files.items():
        if _is_source(path) and (found := re.search(pattern, text, re.MULTILINE)):
            yield path, found


def _names(framework: Framework, files: Files) -> dict[str, str]:
    """The values of a template's `$names`."""
    app = next(_search(framework.app, files), None)
    task = next(_search(framework.task, files), None)
    file = app[0] if app else task[0] if task else PurePath(framework.file)
    module = _module(file)
    task_module = _module(task[0]) if task else module
    return {
        "module": module,
        "file": file.as_posix(),
        "app": (app and app[1].groupdict().get("name")) or "app",
        "task_module": task_module,
        "task": task[1]["name"] if task else "my_task",
        "argument": (task and task[1].groupdict().get("argument")) or "id",
        "modules": ", ".join(dict.fromkeys([module, task_module])),
        "words": " ".join(dict.fromkeys([module, task_module])),
    }


def _module(path: PurePath) -> str:
    parts = path.with_suffix("").parts
    return ".".join(part for part in parts[parts[0] == "src" :] if part != "__init__") or "tasks"


def _schema(folder: Path) -> str:
    """Relative if the environment is inside the project, and so the same for the whole team."""
    home = folder.resolve()
    if SCHEMA.is_relative_to(home):
        return f"./{SCHEMA.relative_to(home).as_posix()}"
    return SCHEMA.as_uri()
