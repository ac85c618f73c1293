"""How a job ended: in one of the right endings, or with `lost-effect` or `inconsistent-state`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from crashsweep.analysis.baseline.items import Pattern, Tally
from crashsweep.analysis.baseline.likeness import Translation
from crashsweep.analysis.baseline.outcome import NOBODY, Criteria, Outcome
from crashsweep.analysis.baseline.status import traceable
from crashsweep.analysis.checks import causes
from crashsweep.analysis.checks.causes import Advice
from crashsweep.analysis.checks.recipes import Recipe
from crashsweep.analysis.checks.stored import writes_of
from crashsweep.analysis.checks.undoing import Pairs, pair
from crashsweep.faults.kinds import KINDS, Kind
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import Fired, History
from crashsweep.model.plan import ENQUEUE, WEB
from crashsweep.model.result import Complaint, Ending, Finding

LOST, INCONSISTENT = "lost-effect", "inconsistent-state"
FENCE = Recipe.FENCE.after("make each write conditional on the worker's claim still being its own")


@dataclass(frozen=True)
class Review:
    """One job of a trial, beside the same job of the clean run."""

    history: History
    criteria: Criteria
    index: int
    seen: Outcome
    translation: Translation

    @property
    def clean(self) -> Outcome:
        return self.criteria.clean[self.index]

    @property
    def must_escalate(self) -> bool:
        """Calls that name no job are excused by any job's escalation, but owe none themselves."""
        return self.clean.escalated and self.clean.job is not NOBODY

    @cached_property
    def pairs(self) -> Pairs:
        return pair(self.seen, self.criteria)

    @cached_property
    def every_case(self) -> list[Outcome]:
        return [case.clean[self.index] for case in self.criteria.of_cases]

    @property
    def patterns(self) -> Mapping[str, Pattern]:
        return self.criteria.patterns[self.index]

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """For each route on which the clean run has an effect."""
        return {
            name: pattern.tally(self.seen.sent(name), self.translation)
            for name, pattern in self.patterns.items()
        }

    @cached_property
    def missing(self) -> list[str]:
        """The routes on which the clean run did something that this job did not."""
        short = [name for name, tally in self.tallies.items() if tally.missing]
        return [name for name in short if self.criteria.route(name).delivery != "at-most-once"]

    @property
    def on_the_usual_path(self) -> bool:
        """Nothing was refused, undone or escalated that is not so in the clean run."""
        seen, clean = self.seen, self.clean
        undone_besides = self.criteria.undoing.intersection(seen.counts) - set(clean.counts)
        same = (seen.refused, seen.escalated) == (clean.refused, clean.escalated)
        return same and seen.state == clean.state and not undone_besides

    def as_another_case(self, route: str) -> bool:
        """A job that takes another case's path may send what that case sends."""
        return not self.on_the_usual_path and any(
            not pattern.tally(self.seen.sent(route), translation).wrong
            for case in self.criteria.of_cases[1:]
            if (pattern := case.patterns[self.index].get(route))
            for translation in [case.translation(self.history)]
        )

    def ending(self) -> Ending | Finding:
        seen, clean = self.seen, self.clean
        if seen.escalated:
            return "escalated"
        if self._enqueue_was_hit() and not seen.calls and seen.state != (clean.state or None):
            return self._never_ran()
        if self._request_failed() and not seen.effects and seen.state != (clean.state or None):
            # The client has been told, and the handler may well have stored that its call failed.
            return "not-enqueued" if seen.calls else self._never_ran()
        if self._like_clean() and not self.missing and clean.refused <= seen.refused:
            finished: Ending = (
                "unfinished" if self.history.unsettled and not seen.state else "complete"
            )
            return "undone" if self.pairs.undone else "refused" if seen.refused else finished
        if malformed := next(self._malformed(), None):
            return malformed
        if not self.pairs.in_force and any(map(self._undone_like, self._undone_cases())):
            return self._cancelled()
        no_stores = self.criteria.queries is None
        if no_stores and self.pairs.undone and not self.pairs.in_force and self.missing:
            return self._cancelled()
        if seen.refused - clean.refused:
            return self._after_refusal()
        if self._gave_up():
            return "gave-up"
        return self._wrong_ending()

    def misplaced_compensations(self) -> Iterator[Complaint]:
        """These are wrong however the job ends, unless a clean run does the same."""
        usual = {call.route for call in pair(self.clean, self.criteria).orphans}
        undoing = {
            undo for call in self.seen.effects for undo in self.criteria.undone_by(call.route)
        }
        for undo in (call for call in self.pairs.orphans if call.route not in usual):
            if self.seen.route_of(undo) in undoing:
                message = f"{undo.route} came before the effect that it undoes"
            else:
                message = f"{undo.route} took effect with nothing to undo"
            yield Complaint(
                message, "compensate only a step that is known to be done", (undo.route,)
            )
        orders = [self._undo_order(case) for case in self.every_case]
        right = {two for order in orders for two in combinations(order, 2)}
        for first, second in combinations(self._undo_order(self.seen), 2):
            if (second, first) in right and (first, second) not in right:
                message = f"{first} came before {second}; a clean run undoes in the other order"
                yield Complaint(message, "resume compensation where it stopped", (first,))

    @cached_property
    def _faults(self) -> list[Kind]:
        return [KINDS[fired.fault] for fired in self.history.each(Fired)]

    def _malformed(self) -> Iterator[Finding]:
        """A refusal excuses a job only if it was asked for, or the request was the right one."""
        for call in self.seen.calls:
            route = self.seen.route_of(call)
            if call.outcome == "refused" and not call.ordered and route in self.missing:
                sent = replace(self.seen.sent(route), calls=[call])
                for wrong in self.patterns[route].tally(sent, self.translation).wrong:
                    message = (
                        f"{route} never took effect: it was refused with {call.status} for "
                        f"{wrong.name} = {wrong.value:.80}, where a clean run sends "
                        f"{wrong.wanted:.80}"
                    )
                    fix = "keep what is to be sent until the call has been made, for each attempt"
                    yield Finding(LOST, message, fix, routes=(route,))

    def _cancelled(self) -> Ending | Finding:
        if self._faults and all(kind.blameless for kind in self._faults) and not self.seen.refused:
            message = "the job was cancelled, though the provider had not refused it"
            return Finding(LOST, message, "keep the job until the provider can be used again")
        return "undone"

    def _like_clean(self) -> bool:
        clean = self.clean
        undone_besides = self.criteria.undoing.intersection(self.seen.counts) - set(clean.counts)
        return self.seen.state == clean.state and not self.must_escalate and not undone_besides

    def _undo_order(self, outcome: Outcome) -> list[str]:
        return [route for route in outcome.counts if route in self.criteria.undoing]

    def _undone_cases(self) -> Iterator[Outcome]:
        for case in self.every_case:
            pairs = pair(case, self.criteria)
            if case.state and not case.escalated and not pairs.in_force and pairs.undone:
                yield case

    def _undone_like(self, case: Outcome) -> bool:
        """Shipped and refunded is not undone, whatever the state says."""
        lasting = {
            name
            for name in self.seen.counts
            if name not in self.criteria.undoing and not self.criteria.undone_by(name)
        }
        return self.seen.state == case.state and lasting <= set(case.counts)

    def _after_refusal(self) -> Ending | Finding:
        refused = min(self.seen.refused - self.clean.refused)
        if self.pairs.in_force:
            return self._not_undone(f"{refused} was refused")
        before = self._at(self.criteria.baseline.clean, "enqueued")
        succeeded = not self.clean.refused and self.seen.state == self.clean.state != before.state
        if refused in self.missing and succeeded:
            message = f"{refused} was refused, yet the state is that of a job that succeeded"
            fix = "check the provider's status before recording it"
            return Finding(INCONSISTENT, message, fix, routes=(refused,))
        return "refused"

    def _not_undone(self, why: str) -> Finding:
        route = self.pairs.in_force[0].route
        undo = " or ".join(self.criteria.undone_by(route))
        message = f"{why}, but {route} was not undone by {undo}"
        fix = "record that compensation has begun, and resume it until it is done or escalated"
        return Finding(INCONSISTENT, message, fix, routes=(route,))

    def _gave_up(self) -> bool:
        """A job that cannot succeed may stop, if it is kept where someone can find it."""
        endless = any(kind.endless for kind in self._faults)
        kept = self.seen.places or self.seen.job is NOBODY
        return endless and bool(kept) and not self.criteria.can_escalate

    def _wrong_ending(self) -> Finding:
        seen, clean = self.seen, self.clean
        owed = [route for route in self.missing if route not in self.criteria.undoing]
        cancelled = any(seen.state == case.state for case in self._undone_cases())
        if self.pairs.in_force and (self.pairs.undone or cancelled or (self.missing and not owed)):
            why = f"{min(seen.refused)} was refused" if seen.refused else "the job was given up"
            return self._not_undone(why)
        if self.pairs.undone and not seen.state and self.criteria.queries is not None:
            message = "the job was undone, and without [state] nothing shows that this is right"
            return Finding(INCONSISTENT, message, "add [state], and a [case] that compensates")
        if owed and not self.pairs.undone:
            lost = self._lost(f"{owed[0]} {self._shortfall(owed[0])}", owed[0])
            return replace(lost, routes=tuple(owed))
        if unreached := clean.refused - seen.refused if not self.pairs.undone else None:
            lost = self._lost(f"{min(unreached)} was never called")
            return replace(lost, routes=tuple(sorted(unreached)))
        for name, wanted in clean.state.items():
            if (found := seen.state.get(name)) != wanted:
                message = f"state.{name} is {found}, but a clean run leaves {wanted}"
                fix, cause = self._state_advice()
                return Finding(INCONSISTENT, message, fix, place=f"state.{name}", cause=cause)
        if self.must_escalate:
            message = "a clean run escalates this job, and this run did not"
            return Finding(INCONSISTENT, message, "escalate in the write that ends the job")
        if self.criteria.queries is None:
            message = "the job completed, yet one of its effects was undone"
            return Finding(INCONSISTENT, message, "treat a lost reply as unknown, not as a failure")
        message = "the job was undone, yet its state is that of a job that was not"
        return Finding(INCONSISTENT, message, FENCE)

    def _shortfall(self, route: str) -> str:
        return "missed part of its batch" if self.seen.counts[route] else "never took effect"

    def _state_advice(self) -> Advice:
        if self.pairs.undone and not self.clean.refused:
            fix = "if undoing the job is right here, add a [case] whose clean run ends so"
            return Advice(fix, "no case ends so")
        if any(kind.contested for kind in self._faults):
            return Advice(FENCE, "a worker that has lost its claim still writes")
        fix = "commit the job's writes together with the record that it is done"
        return self.stopped_short() or Advice(fix, "the job's writes are not made as one")

    def stopped_short(self) -> Advice | None:
        """If the provider acted, and the job then never made its last writes, or gave up."""
        history, baseline = self.history.before_probe(), self.criteria.baseline
        lacking = writes_of(baseline.clean) - writes_of(history)
        failed = any(call.status >= 500 for call in [*history.each(Call)][-1:])
        if self.seen.effects and (failed or lacking.keys() & baseline.closing):
            return causes.for_an_unrecorded_effect(self.history, self.criteria, self.seen)
        return None

    def _lost(self, what: str, route: str | None = None) -> Finding:
        left = set(self.seen.stores)
        emptied = set(self._at(self.criteria.baseline.clean, "enqueued").stores) - left
        waited = f"after {spell(self.history.horizon)} and {self.history.polls:,} polls"
        if emptied and traceable(self.criteria.baseline):
            what += ": the job is gone from the store" + (f" ({min(emptied)})" if left else "")
        elif left:
            what += f": the job is still there {waited}"
        elif self.criteria.queries is not None:
            what += f" {waited}"
        fix, cause = causes.for_a_loss(self.history, self.criteria, self.seen)
        fix = causes.with_its_risk(fix, cause, self.criteria.route(route)) if route else fix
        return Finding(LOST, what, fix, cause=cause)

    def _enqueue_was_hit(self) -> bool:
        return self.index == 0 and any(
            fired.process == ENQUEUE and KINDS[fired.fault].script
            for fired in self.history.each(Fired)
        )

    def _request_failed(self) -> bool:
        hit = any(fired.process.startswith(f"{WEB} ") for fired in self.history.each(Fired))
        return hit and self.seen.job.status != 0 and self.history.observed("empty") is not None

    def _never_ran(self) -> Ending | Finding:
        """A faulted `enqueue` must leave all or nothing."""
        empty = self._at(self.history, "empty")
        changed = [name for name, rows in empty.state.items() if self.seen.state.get(name) != rows]
        if left := [*self.seen.places, *(f"state.{name}" for name in changed)]:
            fix, cause = causes.for_a_job_never_queued(left, self.criteria)
            return Finding(LOST, "the job was saved but never queued", fix, cause=cause)
        if self.seen.job.status == 0:
            message = "enqueue exited with status 0, but left no job"
            return Finding(LOST, message, "let the caller see that enqueueing failed")
        return "not-enqueued"

    def _at(self, history: History, moment: str) -> Outcome:
        return self.criteria.outcomes(history, moment)[self.index]
