"""Put each known mistake into a copy of the engine, and fail unless the oracle notices it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
_HASTY = ("lane/watch.py", "return min(steps)", "return run.horizon * thresholds.LONGEST_STEP")
# By the fixed design that shows it: a file of the engine, a piece of it, and what takes its place.
# Where the engine has two defences, three more follow.
MISTAKES = {
    "seen-once": (
        "sweep/confirm.py",
        "    if always or worst.failures & WITNESSED:",
        "    if worst.failures & WITNESSED:\n"
        "        return Confirmed(runs[-1], runs)\n"
        "    if always:",
    ),
    "silent-lock": ("sweep/plans.py", " and not (point.pending or point.locks)", ""),
    "no-peer": ("lane/peer.py", "        if self._has_asked() or (", "        if True or ("),
    "early-ack": ("lane/fault_context.py", "holds_a_send and went_on", "holds_a_send and False"),
    "numeric-status": (
        "lane/trial.py",
        "    def _over(self) -> bool:\n",
        "    def _over(self) -> bool:\n"
        "        from crashsweep.lane import observe\n"
        "        run = self._run\n"
        "        if not (self._active or run.supervisor.live()):\n"
        "            return observe.traces(run.sandbox, run.jobs.all) in self._baseline.rests\n",
    ),
    "late-write": ("analysis/baseline/points.py", " or not (op.reads or endless)", ""),
    "stored-code": (
        "analysis/baseline/likeness.py",
        "[old][new] = None\n        return",
        "[old][None] = None\n        return",
    ),
    "no-expiry": ("analysis/checks/stored.py", "if written.expires and", "if False and"),
    "failed-reaper": ("sweep/recovery.py", '("kill", "disconnect")', '("kill",)'),
    "renewed-lease": ("lane/traffic.py", "news = nth == 1 or", "news = nth == 1 and", *_HASTY),
    "live-worker": _HASTY,
}


def mistaken(name: str, folder: Path) -> Path:
    """A source root whose engine makes that mistake."""
    source = shutil.copytree(ROOT / "harness", folder / "harness")
    for file, old, new in zip(*[iter(MISTAKES[name])] * 3, strict=True):
        path = source / "crashsweep" / file
        if (text := path.read_text()).count(old) != 1:
            raise ValueError(f"{file} must hold {old!r} once")
        path.write_text(text.replace(old, new))
    return source


def noticed(name: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "PYTHONPATH": str(mistaken(name, Path(folder)))}
        command = [sys.executable, "-m", "tests.oracle", "--only", name, "--shrink", "0"]
        done = subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True)
    lines = [line.strip() for line in done.stdout.splitlines()]
    # A sweep that cannot run disagrees too, but names no trial.
    said = [line for line in lines if re.match(r"\w+: .*(the model|no such trial)", line)]
    print(f"{name}: {said[0] if said else f'NOT NOTICED{os.linesep}{done.stdout}'}", flush=True)
    return bool(said) and done.returncode == 1


if __name__ == "__main__":
    sys.exit(0 if all([noticed(name) for name in sys.argv[1:] or MISTAKES]) else 1)  # noqa: C419
