"""Performing one step so that it takes effect at most once, however often it is attempted."""

from reference_worker.errors import ClassifiedError, Permanent, Unknown
from reference_worker.provider import Provider
from reference_worker.saga import plan
from reference_worker.saga.claim import Claim
from reference_worker.saga.definition import LocalStep, RemoteStep
from reference_worker.saga.run import Run, StepState


class NeedsReview(Exception):
    """No safe move is left to a machine. The message is the reason that an operator reads."""


def perform_local(claim: Claim, step: LocalStep) -> None:
    attempts = claim.run.record(step).attempts + 1
    claim.note(step, "succeeded", attempts=attempts, reference=f"local:{step.change}")
    try:
        claim.checkpoint(f"{step.name} succeeded", change=step.change)
    except Permanent as error:
        claim.note(step, "failed", reference=None, error_kind=error.kind, error_code=error.code)
        raise


def perform_remote(claim: Claim, step: RemoteStep, provider: Provider, margin: float) -> None:
    run = claim.run
    in_doubt = run.record(step).in_doubt
    try:
        reference = None
        if in_doubt and plan.way_out_of_doubt(run, step) != "repeat":
            reference = _find_earlier_effect(run, step, provider, margin)
            in_doubt = False
        reference = reference or _send(claim, step, provider)
    except ClassifiedError as error:
        state = _state_after(error, in_doubt)
        claim.note(step, state, error_kind=error.kind, error_code=error.code)
        if state == "unknown" and not plan.way_out_of_doubt(run, step):
            raise NeedsReview(f"{step.name} may have happened ({error})") from error
        raise
    claim.note(step, "succeeded", reference=reference)


def look_up(run: Run, step: RemoteStep, provider: Provider) -> str | None:
    if step.lookup is None:
        raise NeedsReview(f"{step.name} may have happened, and cannot be repeated or looked up")
    path = step.lookup.format(reference=run.operation_id(step))
    return provider.look_up(path, expect=step.expect)


def _find_earlier_effect(
    run: Run, step: RemoteStep, provider: Provider, margin: float
) -> str | None:
    """Return its reference, or None if the earlier request has not landed and never can."""
    if reference := look_up(run, step, provider):
        return reference
    if not step.honours_deadline:
        raise NeedsReview(f"{step.name} was not found, but its request may still land")
    if plan.may_still_land(run, step, margin):
        raise Unknown("may_still_land")
    return None


def _send(claim: Claim, step: RemoteStep, provider: Provider) -> str:
    run = claim.run
    operation_id = run.operation_id(step)
    body = {name: run.input[name] for name in step.fields} | {"reference": operation_id}
    if original := run.flow.undone_by(step):
        body[original.name] = run.record(original).reference
    key = operation_id if step.key_lifetime else None

    deadline = claim.begin_request(step)
    return provider.post(step.path, body, key=key, deadline=deadline, expect=step.expect)


def _state_after(error: ClassifiedError, in_doubt: bool) -> StepState:
    # That this attempt was turned away says nothing about an earlier one.
    if in_doubt or isinstance(error, Unknown):
        return "unknown"
    return "failed" if isinstance(error, Permanent) else "retryable"
