"""`crashsweep demo`: the same fault against a naive worker, and against the reference.

The reference is data here: it is copied out, and runs as any user's worker does.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from crashsweep.cli import output
from crashsweep.cli.arguments import options_of
from crashsweep.cli.sweeps import sweep_of
from crashsweep.clock.virtual.idle import unavailable
from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.hosting.binaries import cache_folder
from crashsweep.model.errors import CannotRun, UsageError
from crashsweep.model.result import EXIT_STATUS, Report
from crashsweep.report import terminal
from crashsweep.report.text import visible

FILES = Path(__file__).with_name("demo-files")
# A wheel has its own copy of the reference. An editable install uses the checkout's.
REFERENCE = FILES / "reference_worker"
IN_CHECKOUT = Path(__file__).parents[3] / "reference_worker"
PACKAGES = FILES / "requirements.txt"
FAULTS, POINTS = ("kill",), ("provider POST /charges",)
# On the real clock nobody wants to wait for the reference's production timers.
SHORT_TIMERS = {
    "WORKER_POLL": "0.2",
    "WORKER_TIMEOUT": "1",
    "WORKER_LEASE": "2",
    "WORKER_FIRST_PAUSE": "0.5",
}
SHORT_HORIZON = 5.0


def demo(arguments: Namespace) -> int:
    given = options_of(arguments)
    options = replace(given, faults=FAULTS, points=POINTS, lanes=1, output=None)
    real = options.clock == "real" or bool(unavailable())
    brief = replace(options, horizon=options.horizon or SHORT_HORIZON)
    with _folder(given.output) as folder, chdir(folder):
        output.show("1. A naive worker, killed just before it charges a card, and just after.")
        naive = _sweep(
            folder / "naive.crashsweep.toml", brief if real else options, kept=bool(given.output)
        )
        if naive.problems or naive.verdict == "inconclusive":
            return EXIT_STATUS["inconclusive"]
        if naive.verdict == "pass":
            raise CannotRun("the naive worker was not caught, which is a bug in crashsweep")
        if naive.clock == "real":
            env = tuple({**SHORT_TIMERS, **dict(options.env)}.items())
            options = replace(brief, env=env)
        output.show("\n2. The reference worker, killed at the same moments.")
        reference = _sweep(folder / "reference.crashsweep.toml", options, kept=bool(given.output))
    if given.output:
        output.show(f"\nBoth workers are in {visible(str(folder))}. Replay commands work there.")
    if reference.verdict == "pass":
        output.show(
            "\nThe naive worker was caught charging twice, and the reference passed.\n"
            "That was one fault at one point. To sweep your own worker, run `crashsweep init`."
        )
    return EXIT_STATUS[reference.verdict]


def _sweep(file: Path, options: Options, *, kept: bool) -> Report:
    report, _ = sweep_of(load_target(file), options)
    if not kept:
        # Nothing can be replayed from a folder that is about to go.
        report = replace(report, trials=tuple(replace(t, replay="") for t in report.trials))
    output.show("\n" + terminal.render(report, color=output.color()))
    return report


@contextmanager
def _folder(kept_in: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crashsweep-demo-") as scratch:
        folder = (kept_in or Path(scratch)).absolute() / "demo"
        try:
            _unpack(folder)
        except OSError as error:
            raise UsageError(f"cannot make {folder}: {error.strerror}") from None
        yield folder


def _python() -> str:
    """The reference needs psycopg, which must not come into the user's own environment."""
    if find_spec("psycopg"):
        return sys.executable
    home = cache_folder() / "demo" / "python{}.{}".format(*sys.version_info)
    python, ready = str(home / "bin/python"), home / "installed"
    if not (ready.exists() and Path(python).exists()):
        output.say(f"installing the reference worker's packages into {home}, once")
        make = [sys.executable, "-m", "venv", "--clear", str(home)]
        for command in (make, [python, "-m", "pip", "install", "--quiet", "-r", str(PACKAGES)]):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise CannotRun(
                    f"`{shlex.join(command)}` failed. With pytest-crashsweep[reference] installed, "
                    f"the demo does not need it.\n{(done.stdout + done.stderr).strip()[-1000:]}"
                )
        ready.touch()
    return python


def _unpack(folder: Path) -> None:
    # The targets get their usual names only now, so that pytest does not collect them in place.
    shutil.copytree(FILES, folder, ignore=shutil.ignore_patterns("__pycache__", "*.toml"))
    if not REFERENCE.is_dir():
        shutil.copytree(IN_CHECKOUT, folder / "reference_worker")
    python = json.dumps(_python(), ensure_ascii=False)
    for target in FILES.glob("*.toml"):
        text = target.read_text().replace('"python"', python)
        (folder / f"{target.stem}.crashsweep.toml").write_text(text, encoding="utf-8")
