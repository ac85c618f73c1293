"""What the servers that run on a `Host` have in common."""

import re
import secrets
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from crashsweep.hosting.host import Host, boot
from crashsweep.model.errors import HarnessFailure, UsageError
from crashsweep.model.target import Service
from crashsweep.stores.base import StoreServer


class HostedServer(StoreServer):
    # Its name in messages, and what its driver raises.
    title: str
    error: type[Exception] = OSError

    def __init__(self, service: Service, host: Host) -> None:
        self._service, self.host = service, host
        # Tells this server from a stranger that has taken its port.
        self._identity = f"crashsweep-{secrets.token_hex(4)}"

    @abstractmethod
    def _arguments(self) -> list[str]: ...
    @abstractmethod
    def _answers(self) -> bool: ...
    @abstractmethod
    def _hang_up(self) -> None: ...

    def stop(self) -> None:
        self.host.remove()
        self._hang_up()

    def crash(self, *, keep_data: bool = True) -> None:
        self.host.kill()
        self._hang_up()

    def recover(self) -> None:
        if not self.host.alive():
            HostedServer.crash(self)
            boot(self.title, self.host, self._arguments, self._answers, may_move=False)

    def _boot(self) -> None:
        """A server that quotes one of the user's settings as it fails to start has refused it."""
        try:
            boot(self.title, self.host, self._arguments, self._answers, may_move=True)
        except HarnessFailure as error:
            for name in self._service.settings:
                spelled = "[-_]".join(map(re.escape, re.split("[-_]", name)))
                # The reason is on that line or the next.
                lines = rf"""(?im)^.*(["']|: ){spelled}(["' =].*)?$\n?.*"""
                if quoted := re.search(lines, str(error)):
                    where = f"service.{self._service.name}.settings.{name}"
                    why = f"{where}: {self.title} did not start\n{quoted[0]}"
                    raise UsageError(why) from error
            raise

    def _settings(self, defaults: Mapping[str, str], fixed: Mapping[str, str]) -> dict[str, str]:
        """The user's settings over our defaults. Those that place the server are not the user's."""
        theirs = {name.lower(): value for name, value in self._service.settings.items()}
        for name in sorted(theirs.keys() & fixed.keys()):
            where = f"service.{self._service.name}.settings"
            raise UsageError(f"{where}: crashsweep sets {name!r} itself; remove it")
        return {**defaults, **theirs, **fixed}

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except (self.error, OSError) as error:
            last_words = "" if self.host.alive() else self.host.output()
            why = f"{self.title} could not {action}: {error}\n{last_words}"
            raise HarnessFailure(why.strip()) from error


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class ConnectedServer(HostedServer, Generic[C]):
    """One to which the harness keeps a single connection, made when it is needed."""

    _kept: C | None = None

    @abstractmethod
    def _connect(self) -> C: ...

    @property
    def _client(self) -> C:
        self._kept = self._kept or self._connect()
        return self._kept

    def _hang_up(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None
