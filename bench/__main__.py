"""Prints the figures of docs/performance.md. Name some of them to print only those."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from crashsweep.hosting.choose import open_backend
from crashsweep.hosting.workspace import Workspace
from crashsweep.model.result import Report
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES, server_on
from crashsweep.sweep.run import Sweep
from scenarios.examples.packages import install, prepare
from tests import targets
from tests.processes import lane_megabytes

ROOT = Path(__file__).parents[1]
PEER = ROOT / "scenarios" / "peer"
FRAMEWORKS = ("rq-retry", "celery-acks-late", "bullmq", "procrastinate-retry", "dbos")
RQ_ON_THE_REAL_CLOCK = 811


def row(measure: str, times: str, figure: str) -> None:
    print(f"| {measure} | {times} | {figure} |", flush=True)


def median_trial(report: Report) -> float:
    """Of the trials that ran, and that killed a worker."""
    ran = [t for t in report.trials if not t.same_as and t.faults[0].process == "worker"]
    return statistics.median(trial.real_s for trial in ran)


@contextmanager
def stopwatch() -> Iterator[list[float]]:
    took, start = [], time.monotonic()
    yield took
    took.append(time.monotonic() - start)


def floors() -> None:
    for name in FRAMEWORKS:
        folder, env = prepare(name)
        with mock.patch.dict(os.environ, env):
            path = folder / "crashsweep.toml"
            trial = median_trial(targets.sweep(path, "kill"))
            with targets.recorded(path, clock="real", horizon=6) as session:
                floor = 2 * session.recorded.criteria["default"].baseline.latency
        times = f"{trial:.2f} s / {floor:.2f} s"
        row(f"`kill` trial over two worker starts, {name}", times, f"{trial / floor:.1f}")
        if name == "rq-retry":
            times = f"{trial:.2f} s / {RQ_ON_THE_REAL_CLOCK} s"
            figure = f"1/{RQ_ON_THE_REAL_CLOCK / trial:.0f}"
            row("`kill` trial of rq-retry over the real clock's", times, figure)


@contextmanager
def servers() -> Iterator[Mapping[str, str]]:
    with closing(Workspace()) as workspace:
        backend = open_backend("local", workspace.folder, marker=workspace.marker)
        with closing(backend):
            urls = {}
            for name, variable in (("postgres", "DATABASE_URL"), ("redis", "REDIS_URL")):
                server = server_on(backend, Service(name))
                server.start(None)
                urls[variable] = STORES[name].url(server.host.address[1])
            yield urls


def peer() -> None:
    binaries = install(PEER / "requirements.txt") / "bin"
    env = {**os.environ, "PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}"}
    quiet = {"cwd": PEER, "capture_output": True, "text": True, "check": False}
    with stopwatch() as ours:
        flags = ["--fault", "kill,disconnect", "--backend", "local"]
        swept = subprocess.run(
            [sys.executable, "-m", "crashsweep", "run", *flags], env=env, **quiet
        )
    assert "duplicate-effect" in swept.stdout, swept.stdout + swept.stderr
    with servers() as urls, stopwatch() as theirs:
        tested = subprocess.run([binaries / "pytest", "-k", "TestNoKey"], env=env | urls, **quiet)
    assert "2 failed" in tested.stdout, tested.stdout + tested.stderr
    times, figure = f"{ours[0]:.0f} s / {theirs[0]:.0f} s", f"{ours[0] / theirs[0]:.2f}"
    row("`kill` and `disconnect` sweep over pytest-obligation's suite", times, figure)


def chaos() -> None:
    with stopwatch() as took:
        subprocess.run(["make", "chaos"], cwd=ROOT, capture_output=True, check=True)
    row("`make chaos`", "", f"{took[0]:.0f} s")


def scale() -> None:
    medians, peak = [], 0.0
    for writes in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            path = targets.write(Path(folder), env={"WRITES": str(writes)}, horizon=None)
            with targets.recorded(path, faults=("kill",)) as session:
                sweep = Sweep(session)
                sweep.run(sweep.whole())
                medians.append(median_trial(sweep.report()))
                peak = max(peak, lane_megabytes())
    times, figure = f"{medians[1]:.2f} s / {medians[0]:.2f} s", f"{medians[1] / medians[0]:.1f}"
    row("Trial of a job with 200 writes over one with 20", times, figure)
    row("Peak memory of a lane, for that job", "", f"{peak:.0f} MB")


FIGURES = {figure.__name__: figure for figure in (floors, peer, chaos, scale)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(FIGURES):
        sys.exit(f"no figure is called {unknown.pop()!r}; there are {', '.join(FIGURES)}")
    print("| Measure | Times | Figure |\n|---|---|---|")
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]()
