"""Holds each mode's sweep to the model, and the two modes to each other."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tests.oracle.design import Design
from tests.oracle.model import (
    EMPTY_POLL,
    IDLE,
    REAP,
    START,
    WITHOUT_DATA,
    Trial,
    Truth,
    trials,
    truth,
)
from tests.oracle.sweeps import MODES, Said, Swept, sweep


@dataclass(frozen=True)
class Disagreement:
    # None if it belongs to no trial.
    fault: str | None
    text: str


@dataclass
class Comparison:
    design: Design
    # For each mode, trials by how they came out: `pass` and `fail` as the model says, `untried`
    # (inconclusive, as the model says), `inconclusive` (against it), and `disagreed`.
    # Probes, second faults and idle points that agree are `extra`.
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    disagreements: list[Disagreement] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    seconds: float = 0


def examine(design: Design, modes: Iterable[str] = MODES) -> Comparison:
    started = time.monotonic()
    comparison = compare(design, {mode: sweep(design, mode) for mode in modes})
    comparison.seconds = time.monotonic() - started
    return comparison


def compare(design: Design, sweeps: Mapping[str, Swept]) -> Comparison:
    comparison = Comparison(design)
    for mode, swept in sweeps.items():
        _hold_to_model(comparison, mode, swept)
    comparison.disagreements += _between_modes(sweeps)
    return comparison


def _hold_to_model(comparison: Comparison, mode: str, swept: Swept) -> None:
    design, counts = comparison.design, comparison.counts.setdefault(mode, Counter())
    owed = dict.fromkeys((*trials(design), *_at_the_reaper(swept)))
    stalled = {s.trial._replace(probe=False) for s in swept.said if "stalled-worker" in s.checks}

    def disagree(fault: str | None, text: str) -> None:
        counts["disagreed"] += fault is not None
        comparison.disagreements.append(Disagreement(fault, f"{mode}: {text}"))

    for problem in swept.problems:
        disagree(None, problem)
    for said in swept.said:
        trial, extra = said.trial, _is_extra(said)
        name = f"{trial} [{said.id}]" if said.id else str(trial)
        if trial not in owed and not extra:
            disagree(trial.fault, f"{name}: the model has no such trial")
            continue
        owed.pop(trial, None)
        right = truth(design, trial)
        if said.flaky and design.repeatable:
            text = f"{name}: flaky, but the model says {_spell(right)} each time"
            disagree(trial.fault, f"{text}. It is {_spell(said)}: {said.reason}")
        elif right.stalls and not trial.probe and trial not in stalled:
            disagree(trial.fault, f"{name}: no stalled-worker, but the model says that it hangs")
        elif _fits(said, right):
            kind = "untried" if said.verdict == "inconclusive" else said.verdict
            counts["extra" if extra else kind] += 1
        elif said.verdict == "inconclusive":
            counts["inconclusive"] += 1
            comparison.doubts.append(f"{mode}: {name}: {said.reason}")
        else:
            disagree(trial.fault, f"{name}: {_spell(said)}, but the model says {_spell(right)}")
    for trial in owed:
        disagree(trial.fault, f"{trial}: the sweep has no such trial")


def _at_the_reaper(swept: Swept) -> Iterator[Trial]:
    """Where a recovery takes either second fault, it must take both."""
    for trial in (said.trial for said in swept.said if not said.trial.probe):
        if trial.then and trial.then.step == REAP:
            for fault in ("kill", "disconnect"):
                yield trial._replace(then=trial.then._replace(fault=fault))


def _fits(said: Said, right: Truth) -> bool:
    verdict = "fail" if said.checks else right.verdict
    return verdict in (said.verdict, "any") and said.checks - right.optional == right.checks


def _is_extra(said: Said) -> bool:
    trial = said.trial
    at_enqueue = (trial.fault, trial.step) == ("store-error", "enqueue")
    return bool(
        trial.probe
        or trial.then
        or at_enqueue
        or trial.step in (IDLE, START, WITHOUT_DATA, EMPTY_POLL)
    )


def _between_modes(sweeps: Mapping[str, Swept]) -> Iterator[Disagreement]:
    (mode, swept), *others = sweeps.items()
    ours = {
        said.trial: said
        for said in swept.said
        if said.verdict != "inconclusive" and not _is_extra(said)
    }
    for other, theirs in others:
        for said in theirs.said:
            equal = ours.get(said.trial)
            if equal and said.verdict != "inconclusive" and _spell(equal) != _spell(said):
                text = f"{said.trial}: {mode} says {_spell(equal)}, and {other} {_spell(said)}"
                yield Disagreement(said.trial.fault, f"modes: {text}")


def _spell(outcome: Said | Truth) -> str:
    checks = f" ({', '.join(sorted(outcome.checks))})" if outcome.checks else ""
    return outcome.verdict + checks
