"""A design as a target, and what crashsweep says of it. No other file here imports crashsweep."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.model.errors import CrashsweepError
from crashsweep.model.result import Landing, Report, TrialResult
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.session import open_session
from tests.oracle.design import CALLS, PARTS, PATHS, Design
from tests.oracle.model import EMPTY_POLL, IDLE, REAP, START, WITHOUT_DATA, Trial

MODES: dict[str, dict[str, Any]] = {
    "default": {"clock": "virtual"},
    # With every timer on time, a day is too dear. The slowest recovery takes 40 min.
    "plain": {"clock": "exact", "exhaustive": True, "horizon": 3600.0},
}
WORKER = [sys.executable, "-S", str(Path(__file__).parent / "app" / "worker.py")]
_CREDIT = {"redis": "HGET order:{job} credit", "mongodb": "orders.find({_id: {job}}, {credit: 1})"}
_SETTINGS = {
    "mysql": {"service.mysql.password": ""},
    # It stands for the lease.
    "rabbitmq": {"service.rabbitmq.settings.consumer_timeout": 90_000},
}


@dataclass(frozen=True)
class Said:
    """What crashsweep said of one trial."""

    trial: Trial
    verdict: str
    checks: frozenset[str] = frozenset()
    reason: str | None = None
    flaky: bool = False
    # The name that `crashsweep replay` takes.
    id: str = ""


@dataclass(frozen=True)
class Swept:
    said: tuple[Said, ...]
    problems: tuple[str, ...] = ()


def write_target(design: Design, folder: Path) -> Path:
    keys = {
        "worker": WORKER,
        "enqueue": [*WORKER, "enqueue", "{job}"],
        "setup": [*WORKER, "setup"],
        "services": design.services,
        "workers": 2 if design.crew == "two" else 1,
        "faults": design.faults,
        # Well after a lease has run out, and well before the other kinds of recovery.
        "fault.timeout.duration": "8 min",
        # Each write leaves its tag.
        "varies": "*.step",
        "env.PIDFILE": "{scratch}/worker.pid",
        "env.STEPS": " ".join(design.steps),
        **{f"env.{part.upper()}": getattr(design, part) for part in PARTS},
    }
    keys |= _SETTINGS.get(design.store, {}) | _of_the_provider(design)
    if design.store == "mysql" and "freeze" in design.faults:
        # A freeze may last a day, and MySQL would rightly close that worker's connection.
        keys["service.mysql.settings.wait_timeout"] = 31_536_000
    if design.state == "query":
        store = "redis" if "redis" in design.services else design.store
        keys[f"state.credit.{store}"] = _CREDIT.get(
            store, "select credit from orders where id = {job}"
        )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "crashsweep.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def _of_the_provider(design: Design) -> dict[str, object]:
    keys: dict[str, object] = {}
    for route in (f'route."POST {PATHS.get(call, "/charges")}"' for call in CALLS[design.calls]):
        if design.declared == "yes":
            keys[f"{route}.idempotency"] = "key"
        # Only a job that comes back after a kill can show that this field counts its attempts.
        if design.payload == "stamped" and design.recovery in ("none", "late"):
            keys[f"{route}.varies"] = "attempt"
    if design.calls == "saga":
        keys['route."POST /charges".undone_by'] = "POST /refunds"
        keys['case.default.refuse."POST /shipments"'] = 422
    return keys


def _report(design: Design, mode: str) -> Report:
    options = Options(lanes=2, backend="local", network="builtin", **MODES[mode])
    with TemporaryDirectory(prefix="oracle-") as folder:
        target = load_target(write_target(design, Path(folder)))
        with open_session(target, options, early=True) as session:
            swept = Sweep(session)
            swept.run_share()
            return swept.report()


def sweep(design: Design, mode: str) -> Swept:
    try:
        report = _report(design, mode)
    except CrashsweepError as error:
        return Swept((), (str(error),))
    said = [
        Said(
            trial,
            result.verdict,
            frozenset(finding.check for finding in result.findings if not finding.warning),
            result.reason or "; ".join(finding.message for finding in result.findings),
            result.flaky is not None,
            result.id,
        )
        for result, trial in zip(report.trials, _trials(design, report.trials), strict=True)
    ]
    return Swept(tuple(said), tuple(problem.message for problem in report.problems))


def _trials(design: Design, results: Sequence[TrialResult]) -> Iterator[Trial]:
    for result in results:
        first, *second = (_trial(design, landing) for landing in result.faults)
        probe = result.id.endswith(" then probe")
        yield first._replace(probe=probe, then=second[0] if second else None)


def _trial(design: Design, landing: Landing) -> Trial:
    """An operation that is no step keeps its text, and so matches no trial of the model."""
    text, moments = landing.operation, {"start-up (idle)": START, "poll (idle)": EMPTY_POLL}
    if landing.point == "redis start-up (idle)" and design.store != "redis":
        step = WITHOUT_DATA
    elif landing.point.endswith(" (idle)"):
        step = next((step for end, step in moments.items() if landing.point.endswith(end)), IDLE)
    elif landing.process == "enqueue":
        step = "enqueue"
    elif text.startswith("POST"):
        calls = (c for c in CALLS[design.calls] if PATHS.get(c, "/charges") in text)
        step = [*calls][int(landing.point.partition(" #")[2] or 1) - 1]
    elif text.startswith("COMMIT"):
        step = "commit"
    elif text.startswith(("basic.get", "Fetch")):
        step = design.steps[0]
    elif text.startswith(("basic.ack", "OffsetCommit")):
        step = "ack"
    elif tag := re.search(r"@(\d+)", text):
        step = design.steps[int(tag[1])]
    else:
        step = REAP if "lease < now()" in text else text
    return Trial(landing.fault, landing.when, step, landing.variant)
