"""The harness's own connection to the broker."""

import socket
from typing import Any

from crashsweep.hosting.host import PATIENCE, patiently
from crashsweep.stores.kafka import apis
from crashsweep.stores.kafka.apis import Api
from crashsweep.stores.kafka.codec import Fields
from crashsweep.system.sockets import Address

TIMEOUT_MS = int(PATIENCE * 1000)


class Refusal(Exception):
    pass


class Client:
    def __init__(self, address: Address) -> None:
        self._socket = socket.create_connection(address, timeout=PATIENCE)
        self._reader = self._socket.makefile("rb")

    def ask(self, api: Api, /, **values: Any) -> Fields:
        """The answer may hold errors."""
        self._socket.sendall(api.ask(apis.OWN[api], 0, values))
        if len(head := self._reader.read(4)) < 4:
            raise ConnectionError("it closed the connection")
        return api.answered(apis.OWN[api], head + self._reader.read(int.from_bytes(head)))

    def call(self, api: Api, /, **values: Any) -> Fields:
        """Waits for a topic or a coordinator that is not ready yet."""
        for _ in patiently(f"Kafka to be ready for {api.name}"):
            errors = apis.errors_in(answer := self.ask(api, **values))
            if not (errors and apis.NOT_YET.issuperset(errors)):
                break
        if errors:
            raise Refusal(f"{api.name} gave {apis.spell(errors[0])}")
        return answer

    def close(self) -> None:
        self._reader.close()
        self._socket.close()
