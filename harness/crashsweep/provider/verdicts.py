"""Judges a sweep over one function, from the provider's calls alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from crashsweep.model.exchange import Call
from crashsweep.model.target import Route

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class FunctionTrial:
    """`error` is what the last attempt raised. Each finding starts with its check's name."""

    id: str
    calls: tuple[Call, ...]
    attempts: int
    error: Exception | None = None
    escalated: bool = False
    findings: tuple[str, ...] = ()

    def effects(self, route: str | None = None) -> list[Call]:
        made = (call for call in self.calls if call.outcome == "effect")
        return [call for call in made if route in (None, call.route)]


@dataclass(frozen=True)
class FunctionSweep:
    """`doubts` are the reasons why the sweep proves nothing."""

    clean: FunctionTrial
    trials: tuple[FunctionTrial, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def failures(self) -> list[FunctionTrial]:
        return [trial for trial in self.trials if trial.findings]

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return "fail"
        return "inconclusive" if self.doubts or not self.trials else "pass"

    def assert_ok(self) -> None:
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(str(self)) from self.clean.error

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {len(self.failures)} of {len(self.trials)} trials failed"]
        lines += [f"  {doubt}" for doubt in self.doubts]
        for trial in self.failures:
            lines += ["", trial.id, *(f"  {finding}" for finding in trial.findings)]
            lines += [f"    {_describe(call)}" for call in trial.calls]
        return "\n".join(lines)


def doubts_about(clean: FunctionTrial, again: FunctionTrial) -> Iterator[str]:
    if error := clean.error or again.error:
        yield f"the function raised {error!r} with no fault"
    elif not clean.calls:
        yield "the function made no request through httpx"
    elif not clean.effects():
        yield "none of the function's requests is an effect, so there is nothing to check"
    elif [call.route for call in clean.calls] != [call.route for call in again.calls]:
        yield "a second clean run made other requests; pass reset= to restore the function's state"


def findings_of(
    trial: FunctionTrial, clean: FunctionTrial, routes: Sequence[Route]
) -> Iterator[str]:
    expected = Counter(call.route for call in clean.effects())
    actual = Counter(call.route for call in trial.effects())
    delivery = {route.name: route.delivery for route in routes}
    undo = {route.name: route.undone_by for route in routes if route.undone_by}

    for name, count in actual.items():
        due = sum(actual[original] for original in undo if undo[original] == name)
        if count > max(expected[name], due, 1) and delivery.get(name) != "at-least-once":
            yield f"duplicate-effect: {name} took effect {count} times; {_cause(trial, name)}"

    undoable = [name for name in actual if name in undo]
    undone = bool(undoable) and all(actual[undo[name]] >= actual[name] for name in undoable)
    if trial.escalated:
        return
    missing = [name for name in expected - actual if delivery.get(name) != "at-most-once"]
    if missing and not undone:
        ending = f"still raised {trial.error!r}" if trial.error else "returned"
        for name in missing:
            yield (
                f"lost-effect: {name} took effect {actual[name]} of {expected[name]} times, "
                f"and the function {ending} on attempt {trial.attempts}"
            )
    elif not missing and trial.error:
        yield f"unbounded-retry: the function still raised {trial.error!r} on its last attempt"
    elif not missing and undone and any(actual[undo[n]] > expected[undo[n]] for n in undoable):
        yield "inconsistent-state: the job completed, yet one of its effects was undone"


def _cause(trial: FunctionTrial, route: str) -> str:
    keys = [call.key for call in trial.effects(route)]
    if None in keys:
        return "send an idempotency key derived from the job's id"
    if len(set(keys)) == len(keys):
        return "its key changed between attempts: derive it from the job's id"
    return "the route ignored the key: look the effect up first, or declare the route's delivery"


def _describe(call: Call) -> str:
    outcome = f"{call.outcome} {call.effect}" if call.effect else call.outcome
    return f"{call.route}  {call.status}, {outcome}, {f'key {call.key}' if call.key else 'no key'}"
