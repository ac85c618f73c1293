"""The place where a server runs. What is said to it is the same in every place."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from crashsweep.model.errors import RigFailure, UsageError
from crashsweep.model.target import Service

PATIENCE = 60.0
# The clock waits for every thread to sleep, so there must be few, and no log to write.
QUIET_TOXIPROXY = {"GOMAXPROCS": "1", "LOG_LEVEL": "fatal"}
_PORT_TRIES = 5
_PORT_TAKEN = ("address already in use", "port is already allocated")


class Host(Protocol):
    """One program with its port and its data folder: a local process, or a container."""

    @property
    def address(self) -> tuple[str, int]:
        """Where this process reaches the program."""
        ...

    @property
    def listen(self) -> tuple[str, int]:
        """Where the program is to listen, as it sees the network."""
        ...

    @property
    def data(self) -> str:
        """The data folder, as the program sees it."""
        ...

    @property
    def pid(self) -> int | None: ...

    def fill(self, seed: Path | None) -> None:
        """Make a new data folder, or a copy of one that `save` wrote."""
        ...

    def save(self, seed: Path) -> None: ...

    def launch(self, arguments: Sequence[str]) -> None:
        """Start the program, on the data that it had when it was killed."""
        ...

    def ready(self) -> None:
        """The program has answered."""
        ...

    def move(self) -> None:
        """Take another port."""
        ...

    def alive(self) -> bool: ...

    def output(self) -> str:
        """The last lines that the program printed."""
        ...

    def kill(self) -> None:
        """SIGKILL every process, and return when all are gone."""
        ...

    def remove(self) -> None:
        """Kill, and give up the port and the data."""
        ...


def patiently(what: str, seconds: float = PATIENCE) -> Iterator[None]:
    """Pace a loop that waits for something which sends no event, and end it if it never comes."""
    deadline = time.monotonic() + seconds
    pause = 0.0003
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(pause * 1.3, 0.01)
    raise RigFailure(f"gave up after {seconds:g} s of waiting for {what}")


def boot(
    name: str,
    host: Host,
    arguments: Callable[[], Sequence[str]],
    answers: Callable[[], bool],
    *,
    may_move: bool,
) -> None:
    """Launch a server and wait until it `answers`, which a stranger on its port must not."""
    for _ in range(_PORT_TRIES if may_move else 1):
        try:
            host.launch(arguments())
            for _poll in patiently(f"{name} to answer"):
                if answers():
                    host.ready()
                    return
                if not host.alive():
                    raise RigFailure(f"{name} did not start")
        except RigFailure as error:
            failure = f"{error}\n{host.output()}".strip()
        host.kill()
        if not (may_move and any(sign in failure.lower() for sign in _PORT_TAKEN)):
            break
        host.move()
    raise RigFailure(failure)


def settings_of(
    service: Service, defaults: Mapping[str, str], fixed: Mapping[str, str]
) -> dict[str, str]:
    """The user's settings over our defaults. Those that place the server are not the user's."""
    theirs = {name.lower(): value for name, value in service.settings.items()}
    for name in sorted(theirs.keys() & fixed.keys()):
        raise UsageError(
            f"service.{service.name}.settings: crashsweep sets {name!r} itself; remove it"
        )
    return {**defaults, **theirs, **fixed}


@contextlib.contextmanager
def blaming_settings(service: Service) -> Iterator[None]:
    """A server that quotes one of the user's settings as it fails to start has refused it."""
    try:
        yield
    except RigFailure as error:
        for name in service.settings:
            if re.search(rf"""["']{re.escape(name)}["' ]""", str(error), re.IGNORECASE):
                raise UsageError(f"service.{service.name}.settings.{name}: {error}") from error
        raise
