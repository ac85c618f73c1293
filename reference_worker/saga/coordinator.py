"""Claims a run and takes it as far as it can go: to its end, to a pause, or to a person."""

import logging

from reference_worker.backoff import backoff
from reference_worker.database import Database
from reference_worker.errors import ClassifiedError, Permanent, Transient, Unknown
from reference_worker.provider import Provider
from reference_worker.saga import plan
from reference_worker.saga.claim import Claim, LeaseLost
from reference_worker.saga.definition import Flows, LocalStep, Step
from reference_worker.saga.steps import NeedsReview, perform_local, perform_remote
from reference_worker.settings import Settings
from reference_worker.shutdown import OutOfTime

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(
        self, database: Database, provider: Provider, flows: Flows, settings: Settings, owner: str
    ) -> None:
        self._database = database
        self._provider = provider
        self._flows = flows
        self._settings = settings
        self._owner = owner

    def advance_one(self) -> bool:
        """Work on one run that is due. Return whether there was one."""
        claim = Claim.take(self._database, self._settings, self._flows, self._owner)
        if claim is None:
            return False
        log.info("%s claimed: %s", claim.run, plan.recovery(claim.run))
        try:
            self._advance(claim)
        except LeaseLost:
            log.warning("%s is no longer ours", claim.run)
        except OutOfTime:
            claim.hand_back()
            raise
        return True

    def _advance(self, claim: Claim) -> None:
        run = claim.run
        try:
            if run.undoing and (obstacle := plan.obstacle_to_undoing(run)):
                raise NeedsReview(obstacle)
            while step := plan.next_step(run):
                try:
                    self._perform(claim, step)
                except Permanent as refusal:
                    self._turn_back(claim, step, refusal)
                except (Transient, Unknown) as error:
                    self._retry_later(claim, step, error)
                    return
        except NeedsReview as reason:
            claim.release("manual_review", f"{reason}{_whom_to_ask(claim)}")
            return

        if run.undoing:
            claim.release("failed", "nothing is left to undo", change=run.flow.on_failure)
        else:
            claim.release("succeeded", "every step succeeded", change=run.flow.on_success)

    def _perform(self, claim: Claim, step: Step) -> None:
        run = claim.run
        original = run.flow.undone_by(step)
        if original and (policy := original.compensation):
            if not policy.condition(run.input):
                claim.note(step, "succeeded", reference="not_needed")
                return
            if policy.needs_approval(run.input) and not run.approved:
                raise NeedsReview(f"{step.name} needs approval")

        if isinstance(step, LocalStep):
            perform_local(claim, step)
        else:
            perform_remote(claim, step, self._provider, self._settings.settle_margin)

    def _turn_back(self, claim: Claim, step: Step, refusal: Permanent) -> None:
        """A refusal is never retried. Undo the run, if all of it can be undone."""
        refused = f"{step.name} was refused ({refusal.code})"
        if claim.run.undoing:
            raise NeedsReview(refused)
        if obstacle := plan.obstacle_to_undoing(claim.run):
            raise NeedsReview(f"{refused}, and {obstacle}")
        claim.run.undoing = True

    def _retry_later(self, claim: Claim, step: Step, error: ClassifiedError) -> None:
        """The run waits in Postgres, so its pause survives this worker and delays no other job."""
        settings = self._settings
        pause = backoff(claim.tries, settings.first_pause, settings.longest_pause)
        pause += error.retry_after
        spent = (claim.run.now - claim.trying_since).total_seconds()
        if claim.tries >= settings.max_attempts:
            raise NeedsReview(f"{step.name} ran out of attempts ({error})")
        if spent + pause > settings.retry_for:
            raise NeedsReview(f"{step.name} ran out of time ({error})")
        claim.release("retryable", f"{step.name} will be retried ({error})", due_in=pause)


def _whom_to_ask(claim: Claim) -> str:
    """The owner of the compensation at which the run stopped, if it stopped at one."""
    step = plan.next_step(claim.run)
    original = step and claim.run.flow.undone_by(step)
    return f"; ask {original.compensation.owner}" if original and original.compensation else ""
