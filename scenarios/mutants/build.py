"""Making a copy of the reference worker with a few lines changed."""

import compileall
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
TARGET = Path("scenarios", "reference.crashsweep.toml")


class Edit(NamedTuple):
    file: str  # within reference_worker/
    old: str
    new: str


def build(edits: Iterable[Edit], folder: Path) -> Path:
    """Put an edited `reference_worker` in `folder`, and return a target file that runs it."""
    package = folder / "reference_worker"
    shutil.copytree(ROOT / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))
    for edit in edits:
        path = package / edit.file
        text = path.read_text()
        if (count := text.count(edit.old)) != 1:
            raise ValueError(f"{edit.file} must hold this once, not {count} times: {edit.old!r}")
        path.write_text(text.replace(edit.old, edit.new))
    if not compileall.compile_dir(package, quiet=1):
        raise ValueError("the edited worker does not compile")
    target = folder / TARGET
    target.parent.mkdir()
    return Path(shutil.copy(ROOT / TARGET, target))
