"""All that a fault's script can see and do. A lane provides it."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

from crashsweep.model.history import ActionKind, JobStatus
from crashsweep.model.plan import Fault

Condition = Callable[[], object]
Steps = Coroutine[Any, Any, None]


class Victim(Protocol):
    """The process whose operation is held."""

    frozen: bool
    ended: bool

    def signal_main(self, number: int) -> None: ...
    def signal_all(self, number: int) -> None: ...
    def freeze(self) -> object: ...
    def thaw(self) -> None: ...


class HeldConnection(Protocol):
    service: str

    @property
    def in_transaction(self) -> bool: ...
    def release(self) -> None: ...
    def silence(self) -> None: ...
    def cut(self) -> None: ...
    def close(self) -> None: ...
    def demote(self) -> None: ...


class FaultContext(Protocol):
    """What it does to a service, it does to the one that the held operation was for."""

    fault: Fault
    # The target's or the trial's, or else the default in `KINDS`.
    duration: float
    grace: float
    horizon: float
    # The held operation is a transaction's commit.
    commits: bool

    @property
    def process(self) -> Victim: ...
    @property
    def connection(self) -> HeldConnection: ...
    @property
    def now(self) -> float: ...
    @property
    def quiet(self) -> float:
        """Seconds since anything but idle traffic happened."""

    @property
    def calls(self) -> int:
        """How many requests the provider has had."""

    @property
    def errors(self) -> int:
        """How many errors the service has answered with."""

    def job_status(self) -> JobStatus | None: ...
    def fit(self, seconds: float) -> float:
        """Shortened on the real clock, so that recovery fits the horizon."""

    def say(self, text: str, kind: ActionKind = "") -> None:
        """Add a step to the trial's story."""

    def doubt(self, why: str) -> None:
        """The fault may have done nothing, so the trial cannot pass."""

    def settle(self) -> None:
        """Let everything run until it sleeps."""

    def sleep(self, seconds: float) -> Awaitable[bool]: ...
    def until(self, condition: Condition, limit: float) -> Awaitable[bool]: ...
    def later(self, seconds: float, action: Callable[[], None]) -> None: ...
    def alongside(self, steps: Steps) -> Awaitable[bool]:
        """Start another script now. The result awaits its end."""

    def run_peer(self, limit: float, enough: Condition) -> Steps:
        """Start a second process of the same role, and wait until it is idle and it is `enough`."""

    def kill(self) -> None: ...
    def refuse_connections(self, refuse: bool) -> None: ...
    def refuse_writes(self, refuse: bool) -> None: ...
    def crash_store(self, *, keep_data: bool) -> None: ...
    def recover_store(self) -> None: ...
    def slow_down(self, delay: float) -> Callable[[], None]:
        """Delay the process's replies, until the result is called."""

    def fail_next(self, status: int, *, acts: bool = False, retry_after: int | None = None) -> None:
        """With `acts`, the provider does what it was asked before it fails."""

    def fail_always(self, status: int) -> None: ...
