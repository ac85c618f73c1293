"""Which actions suit a run as it stands. Each rule returns its objection, or None.

Who may take an action is for Postgres to say. A worker checks again before it repeats or undoes
anything, so a wrong retry or compensation only comes straight back to review.
"""

from collections.abc import Callable

from reference_worker.saga import plan
from reference_worker.saga.definition import RemoteStep
from reference_worker.saga.run import Run


def objection(action: str, run: Run) -> str | None:
    if run.state in ("succeeded", "failed"):
        return f"the run has {run.state}"
    if run.state != "manual_review" and action != "escalate":
        return "the run is still with the workers; escalate it first"
    return RULES[action](run)


def _retry(run: Run) -> str | None:
    step = plan.next_step(run)
    in_doubt = step is not None and run.record(step).in_doubt
    if isinstance(step, RemoteStep) and in_doubt and not plan.way_out_of_doubt(run, step):
        return f"{step.name} may have happened, and is not safe to repeat"
    return None


def _query(run: Run) -> str | None:
    step = plan.next_step(run)
    return None if isinstance(step, RemoteStep) and step.lookup else "its next step has no lookup"


def _escalate(run: Run) -> str | None:
    return "the run is in review already" if run.state == "manual_review" else None


def _resolve(run: Run) -> str | None:
    step = plan.next_step(run)
    if isinstance(step, RemoteStep) and run.record(step).attempts:
        return None
    return "no request is waiting for an outcome"


RULES: dict[str, Callable[[Run], str | None]] = {
    "retry": _retry,
    "query": _query,
    "escalate": _escalate,
    "compensate": plan.obstacle_to_undoing,
    "resolve": _resolve,
}
