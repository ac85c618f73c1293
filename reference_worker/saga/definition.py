"""What a flow declares about its steps. The coordinator's every decision follows from this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Input = Mapping[str, Any]


@dataclass(frozen=True)
class LocalStep:
    """A change to our own database. It commits with its checkpoint, so it is never in doubt."""

    name: str
    change: str  # the name of its CTEs in `sql/`
    compensation: "Compensation | None" = None


@dataclass(frozen=True)
class RemoteStep:
    """A POST to the provider. The defaults promise nothing, which is always safe."""

    name: str
    path: str
    fields: tuple[str, ...]  # the parts of the run's input that are sent
    expect: str = "succeeded"  # the `status` of a reply that confirms the step
    key_lifetime: float | None = None  # can be repeated: the provider keeps a key for this long
    lookup: str | None = None  # can be looked up: a path with {reference}
    honours_deadline: bool = False  # the provider refuses a request that is past its X-Deadline
    compensation: "Compensation | None" = None  # None: never undone


Step = LocalStep | RemoteStep


@dataclass(frozen=True)
class Compensation:
    """How a step that succeeded is undone. Compensations run in the reverse order of the steps."""

    step: Step
    owner: str  # the team that is named when it escalates
    condition: Callable[[Input], bool] = lambda _: True
    needs_approval: Callable[[Input], bool] = lambda _: False


@dataclass(frozen=True)
class Flow:
    name: str
    version: int
    steps: tuple[Step, ...]
    on_success: str  # changes in `sql/`, which commit with the run's final state
    on_failure: str

    def undone_by(self, step: Step) -> Step | None:
        """The original step, if `step` is a compensation."""
        for original in self.steps:
            if original.compensation and original.compensation.step == step:
                return original
        return None


Flows = Mapping[tuple[str, int], Flow]
