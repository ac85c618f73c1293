"""Just enough of coroutines for a fault to read like the sentence that describes it."""

import math
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any

Script = Coroutine["Wait", bool, Any]


@dataclass(frozen=True)
class Wait:
    """Awaiting it gives True once `condition` holds, or False at the deadline."""

    condition: Callable[[], object]
    deadline: Callable[[], float]

    def __await__(self) -> Generator["Wait", bool, bool]:
        return (yield self)


class Tasks:
    def __init__(self) -> None:
        self._waiting: dict[Script, Wait | None] = {}

    def start(self, script: Script) -> None:
        self._waiting[script] = None

    def running(self, script: Script) -> bool:
        return script in self._waiting

    def resume_one(self, now: float) -> bool:
        """Resume the first that can go on. One at a time, since the world must settle after it."""
        for script, wait in list(self._waiting.items()):
            met = None if wait is None else bool(wait.condition())
            if wait is None or met or now >= wait.deadline():
                try:
                    self._waiting[script] = script.send(met)  # type: ignore[arg-type]
                except StopIteration:
                    del self._waiting[script]
                return True
        return False

    def next_deadline(self) -> float:
        return min((wait.deadline() for wait in self._waiting.values() if wait), default=math.inf)

    def close(self) -> None:
        for script in self._waiting:
            script.close()
