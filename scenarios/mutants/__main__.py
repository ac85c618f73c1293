"""Sweep each mutant where its safeguard matters. Fail if one survives.

Options that are not listed here, such as `-n 2`, go to `crashsweep run`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crashsweep.model.result import Report
from crashsweep.report import jsonfile
from crashsweep.report.windows import Window, windows
from scenarios.mutants.build import build, keep_cases
from scenarios.mutants.catalogue import INCONSISTENT, LOST, MUTANTS, Mutant

SWEEP = (sys.executable, "-m", "crashsweep", "run", "--strict", "-x")


def sweep(mutant: Mutant, options: list[str], *, blind: bool) -> Report:
    with tempfile.TemporaryDirectory(prefix="mutant-") as name:
        folder = Path(name)
        target, report = build(mutant.edits, folder, mutant.target), folder / "report.json"
        if blind or "--fault" in options:
            where = [] if "--fault" in options else ["--fault", "all"]
        else:
            where = ["--fault", mutant.fault, "--point", mutant.point, "--case", mutant.case]
            where += ["--start", "cold"]
            # These two checks must know how a cancelled order looks, which may be a right ending.
            by_ending = mutant.check in (LOST, INCONSISTENT)
            keep_cases(target, "compensating" if by_ending else mutant.case)
        command = [*SWEEP, str(target), "--json", str(report), *where, *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if not report.exists():
            raise SystemExit(f"crashsweep wrote no report:\n{done.stdout}{done.stderr}")
        return jsonfile.read(report)


def judge(mutant: Mutant, report: Report) -> tuple[bool, str]:
    """Only the check that fits counts: any other may mean that the mutant is merely broken."""
    failed = [window for window in windows(report) if window.status == "failed"]
    for window in failed:
        if window.finding.check == mutant.check:
            return True, _describe(window)
    if failed:
        return False, f"NOT {mutant.check}, but {_describe(failed[0])}"
    if report.verdict == "pass":
        return False, f"SURVIVED {len(report.trials)} trials"
    reasons = [p.message for p in report.problems] + [t.reason for t in report.trials if t.reason]
    return False, f"NOT JUDGED: {reasons[0]}"


def _describe(window: Window) -> str:
    later = window.places[1:]
    end = f", to {later[-1].when} {later[-1].point}" if later else ""
    return f"{window.finding.check:19} {window.trials[0].id}{end}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m scenarios.mutants", description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=MUTANTS, metavar="NAME", help=", ".join(MUTANTS)
    )
    parser.add_argument(
        "--blind", action="store_true", help="every fault at every point, which takes hours"
    )
    args, options = parser.parse_known_args(argv)
    names, missed = args.only or list(MUTANTS), []
    for name in names:
        began = time.monotonic()
        caught, text = judge(MUTANTS[name], sweep(MUTANTS[name], options, blind=args.blind))
        print(f"{name:29}{time.monotonic() - began:4.0f} s  {text}", flush=True)
        if not caught:
            missed.append(name)
    print(f"caught {len(names) - len(missed)} of {len(names)} mutants")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
