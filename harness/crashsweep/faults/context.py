"""All that a fault's script can see and do. A lane provides it."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from crashsweep.model.exchange import Failure
from crashsweep.model.history import ActionKind, JobStatus
from crashsweep.model.plan import Fault
from crashsweep.workers.launcher import Process

Condition = Callable[[], object]
Steps = Coroutine[Any, Any, None]


class HeldConnection(Protocol):
    service: str

    @property
    def in_transaction(self) -> bool: ...
    def release(self) -> None: ...
    def silence(self) -> None: ...
    def cut(self) -> None: ...
    def cut_midway(self) -> None: ...
    def close(self) -> None: ...
    def demote(self) -> None: ...
    async def fail(self, until: Callable[[Condition], Awaitable[object]]) -> bool: ...


class Callback(Protocol):
    """A webhook: when it is first sent, how often it must be accepted, and its attempts so far."""

    due: float
    owed: int
    attempts: int


@dataclass(frozen=True)
class FaultContext:
    fault: Fault
    # Those of the operation that is held, and whether it is a transaction's commit.
    process: Process
    connection: HeldConnection
    commits: bool
    # In seconds. `fit` shortens a time on the real clock, so that recovery fits the horizon.
    duration: float
    grace: float
    horizon: float
    fit: Callable[[float], float]

    now: Callable[[], float]
    # Since anything but idle traffic happened.
    quiet: Callable[[], float]
    job_status: Callable[[], JobStatus | None]
    # The requests that the provider has had, and the errors that this service has given.
    calls: Callable[[], int]
    errors: Callable[[], int]
    # The held connection awaits no reply.
    answered: Callable[[], bool]

    # True once the condition holds, or False after so many seconds.
    until: Callable[[Condition, float], Awaitable[bool]]
    later: Callable[[float, Callable[[], None]], None]
    # Lets everything run until it sleeps.
    settle: Callable[[], None]
    # Starts another script now. The result awaits its end.
    alongside: Callable[[Steps], Awaitable[bool]]
    # Starts a second process of this role, and waits until it is idle and the condition holds.
    run_peer: Callable[[Condition, float], Steps]

    kill: Callable[[], None]
    # Delays the process's replies, until the result is called.
    slow_down: Callable[[float], Callable[[], None]]
    # These act on the service of the held operation. `crash_store` is told whether to keep data.
    refuse_connections: Callable[[bool], None]
    refuse_writes: Callable[[bool], None]
    crash_store: Callable[[bool], None]
    recover_store: Callable[[], None]
    # False if nothing has been delivered that may come again.
    deliver_again: Callable[[], bool]
    # Gives the stores that had a consumer to take its partitions from.
    rebalance: Callable[[], Sequence[str]]
    fail_next: Callable[[Failure], None]
    fail_always: Callable[[Failure], None]
    # The webhooks that the held call brings, which have yet to be sent.
    callbacks: Callable[[], Sequence[Callback]]

    mark: Callable[[str, ActionKind], None]
    # The fault may have done nothing, so the trial cannot pass.
    doubt: Callable[[str], None]

    def say(self, text: str) -> None:
        """Add a step to the trial's story. `mark` adds one that a check looks for."""
        self.mark(text, "")

    def sleep(self, seconds: float) -> Awaitable[bool]:
        return self.until(never, seconds)


def never() -> bool:
    return False
