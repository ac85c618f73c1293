"""Runs a command, of this checkout or of the release that it is compared with, and times it."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from crashsweep.hosting.binaries import provide
from crashsweep.model.target import Service
from crashsweep.stores.registry import programs
from scenarios.examples.isolation import isolate

ROOT = Path(__file__).parents[2]
RELEASE = "1788280"


@dataclass(frozen=True)
class Cost:
    real: float
    # Of the whole machine, since servers and killed workers are nobody's children for long.
    cpu: float
    # Each line of output, and how long after the start it came.
    lines: Sequence[tuple[float, str]]

    def until(self, words: str) -> float:
        for at, line in self.lines:
            if words in line:
                return at
        raise AssertionError(f"no {words!r} in:\n" + "".join(line for _, line in self.lines))


def share_servers() -> None:
    """The release would install its own, perhaps of other versions, while it is being timed."""
    for program, service in programs(map(Service, ("postgres", "redis"))):
        os.environ["PATH"] += f"{os.pathsep}{provide(program, service, print).path.parent}"


@cache
def release() -> Path:
    """A checkout of it, set up once."""
    if not (folder := ROOT / ".tools" / f"release-{RELEASE}").exists():
        files = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "x"], input=files, cwd=folder, check=True)
    subprocess.run(["make", "setup"], cwd=folder, capture_output=True, check=True)
    return folder


def _busy() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system)


def timed(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] = os.environ) -> Cost:
    start, busy = time.monotonic(), _busy()
    with subprocess.Popen(
        command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        lines = [(time.monotonic() - start, line) for line in process.stdout or ()]
    return Cost(time.monotonic() - start, _busy() - busy, lines)


def crashsweep(
    checkout: Path, words: Sequence[str], folder: Path, env: Mapping[str, str] = os.environ
) -> Cost:
    """With nothing cached, and with no network wherever that can be arranged."""
    command = [str(checkout / ".venv/bin/crashsweep"), *words, "--fresh"]
    alone = isolate(next(folder.glob("*crashsweep.toml")), command)
    return timed(alone or [*command, "--backend", "local"], folder, env)
