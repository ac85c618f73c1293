"""Sweep example targets, and compare each result with the one expected."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from crashsweep.model.errors import CannotRun
from crashsweep.model.result import Report
from crashsweep.report import jsonfile
from scenarios.examples.catalogue import GROUPS, SCENARIOS, Example, Sweep, find
from scenarios.examples.compare import disagreements, found, mismatches
from scenarios.examples.isolation import isolate
from scenarios.examples.packages import InstallFailed, Unavailable, environment
from scenarios.examples.recipes import without

OUTPUT = SCENARIOS.parent / ".crashsweep/examples"


@dataclass(frozen=True)
class Outcome:
    example: str
    sweep: str
    report: Report | None = None
    wrong: tuple[str, ...] = ()
    skipped: str | None = None

    def row(self) -> tuple[str, ...]:
        if self.skipped:
            return (self.example, self.sweep, "-", "-", "skipped", self.skipped)
        result = "MISMATCH" if self.wrong else "as expected"
        if not self.report:
            return (self.example, self.sweep, "-", "-", result, "")
        checks = "; ".join(f"{k}: {', '.join(v)}" for k, v in found(self.report).items())
        if checks and self.report.verdict == "pass":
            checks = f"accepted {checks}"
        trials = str(len(self.report.trials))
        return (self.example, self.sweep, trials, self.report.verdict, result, checks)


def folder(example: Example, sweep: Sweep) -> Path:
    if not sweep.without:
        return example.folder
    return without(sweep.without, example.folder, OUTPUT / example.name / sweep.name / "app")


def crashsweep(example: Example, sweep: Sweep, words: list[str]) -> list[str]:
    command = [sys.executable, "-P", "-m", "crashsweep", *words]
    if not example.isolate:
        return command
    if isolated := isolate(example.folder / sweep.target, command):
        return isolated
    return command


def run(example: Example, sweep: Sweep, lanes: int | None) -> Outcome:
    saved = OUTPUT / example.name / sweep.name
    log, result = saved / "output.txt", saved / "report.json"
    words = ["run", sweep.target, *sweep.arguments]
    print(f"{example.name} {sweep.name}: crashsweep {shlex.join(words)}", flush=True)
    words += ["--json", str(result), "--output", str(saved / "trials")]
    words += ["--lanes", str(lanes)] if lanes else []
    try:
        env = environment(example, sweep)
        command = crashsweep(example, sweep, words)
    except Unavailable as reason:
        return Outcome(example.name, sweep.name, skipped=str(reason))
    except (InstallFailed, CannotRun) as error:
        return Outcome(example.name, sweep.name, wrong=(str(error),))
    saved.mkdir(parents=True, exist_ok=True)
    result.unlink(missing_ok=True)
    with log.open("w") as output:
        subprocess.run(command, cwd=folder(example, sweep), env=env, stdout=output, stderr=output)
    if not result.exists():
        return Outcome(example.name, sweep.name, wrong=(f"no report; see {log}",))
    report = jsonfile.read(result)
    return Outcome(example.name, sweep.name, report, tuple(mismatches(sweep, report)))


def warm_and_cold(
    example: Example, sweep: Sweep, lanes: int | None, flags: list[str]
) -> Iterator[Outcome]:
    """With `flags`, which narrow both, the two are held only to each other."""
    words = (*flags, *sweep.arguments)
    warm = run(example, replace(sweep, arguments=words), lanes)
    yield replace(warm, wrong=()) if flags and warm.report else warm
    if warm.report and warm.report.start == "warm":
        again = replace(sweep, name=f"{sweep.name}-cold", arguments=(*words, "--start", "cold"))
        cold = run(example, again, lanes)
        yield (
            replace(cold, wrong=tuple(disagreements(warm.report, cold.report)))
            if cold.report
            else cold
        )


def replay(example: Example, sweep: Sweep, trial: str) -> int:
    words = ["replay", trial, sweep.target]
    words += ["--strict"] if "--strict" in sweep.arguments else []
    try:
        env = environment(example, sweep)
        command = crashsweep(example, sweep, words)
    except (Unavailable, InstallFailed, CannotRun) as error:
        print(f"{example.name}: {error}", file=sys.stderr)
        return 3
    return subprocess.run(command, cwd=folder(example, sweep), env=env).returncode


def summarise(outcomes: list[Outcome]) -> None:
    rows: list[tuple[str, ...]] = [("example", "sweep", "trials", "verdict", "result", "found")]
    rows += [outcome.row() for outcome in outcomes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print()
    for outcome in outcomes:
        for text in outcome.wrong:
            print(f"{outcome.example} {outcome.sweep}: {text}")
    failed = sum(bool(outcome.wrong) for outcome in outcomes)
    skipped = sum(bool(outcome.skipped) for outcome in outcomes)
    print(f"Each sweep's output and report are in {OUTPUT}")
    print(f"{len(outcomes) - failed - skipped} passed, {failed} failed, {skipped} skipped")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scenarios.examples", description=__doc__)
    parser.add_argument("names", nargs="+", help=f"{', '.join(GROUPS)}, or an example's name")
    parser.add_argument("--sweep", metavar="NAME", help="only the sweeps of this name")
    parser.add_argument("--replay", metavar="ID", help="show one trial of one sweep")
    parser.add_argument("-n", "--lanes", type=int, help="trials at once (default: the cores)")
    parser.add_argument(
        "--cold-too", action="store_true", help="compare a cold sweep, trial by trial"
    )
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="more flags for both sweeps of --cold-too"
    )
    options = parser.parse_args()
    if options.flags and not options.cold_too:
        parser.error("--flags takes --cold-too, since the expected results are of whole sweeps")
    try:
        examples = {example.name: example for name in options.names for example in find(name)}
    except LookupError as error:
        parser.error(str(error))
    every = [(example, sweep) for example in examples.values() for sweep in example.sweeps]
    chosen = [(example, sweep) for example, sweep in every if options.sweep in (None, sweep.name)]
    names = ", ".join(dict.fromkeys(sweep.name for _, sweep in every))
    if not chosen:
        parser.error(f"there is no sweep {options.sweep!r}; choose from {names}")
    if options.replay:
        if len(chosen) > 1:
            parser.error(f"--replay takes one example, and one --sweep of {names}")
        return replay(*chosen[0], options.replay)
    outcomes = list[Outcome]()
    for example, sweep in chosen:
        if options.cold_too:
            outcomes += warm_and_cold(example, sweep, options.lanes, options.flags)
        else:
            outcomes.append(run(example, sweep, options.lanes))
    summarise(outcomes)
    if all(outcome.skipped for outcome in outcomes):
        print("Every sweep was skipped, so nothing was tested.")
        return 1
    return int(any(outcome.wrong for outcome in outcomes))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
