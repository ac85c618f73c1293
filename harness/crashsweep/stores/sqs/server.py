"""The fake of SQS as a `StoreServer`."""

import contextlib
import http.client
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from crashsweep.hosting.host import Host
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.target import Rows, Service
from crashsweep.stores import queues
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.stores.sqs.framer import SqsFramer, describe
from crashsweep.wire.dialect import Dialect, Opening


class SqsServer(HostedServer):
    title, error = "The fake of SQS", http.client.HTTPException

    def __init__(self, service: Service, host: Host, *, rewinds: bool) -> None:
        super().__init__(service, host)
        if service.version or service.image:
            raise UsageError(f"service.{service.name}: a fake has no version and no image")
        self._rewinds = rewinds
        self._snapshots: dict[str, Any] = {}
        self._kept: http.client.HTTPConnection | None = None

    def start(self, seed: Path | None = None) -> None:
        self.host.fill(None)
        self._boot()
        if seed:
            present, self._snapshots = json.loads((seed / "sqs.json").read_text())
            self._load(present)
            return
        for name, attributes in self._declared().items():
            try:
                self._call("AmazonSQS.CreateQueue", QueueName=name, Attributes=attributes)
            except UsageError as error:
                raise UsageError(f"service.{self._service.name}.settings.{name}: {error}") from None

    def export(self, seed: Path) -> None:
        seed.mkdir(parents=True, exist_ok=True)
        (seed / "sqs.json").write_text(json.dumps([self._call("Harness.dump"), self._snapshots]))

    def dialect(self) -> Dialect:
        return Dialect(SqsFramer, describe, opening=Opening)

    def now(self) -> float:
        return float(self._call("Harness.look")["now"])

    def snapshot(self, name: str) -> None:
        self._snapshots[name] = self._call("Harness.dump")

    def restore(self, name: str) -> None:
        self.recover()
        self._load(self._snapshots[name])

    def deliver_again(self) -> bool:
        return bool(self._call("Harness.deliver_again")["copies"])

    def query(self, text: str) -> Rows:
        name, wanted = queues.parts(text)
        seen = self._call("Harness.look")
        if name in seen["queues"] or not seen["polled"]:
            # Until a worker asks for messages, it may be about to create the queue.
            return queues.rows(seen["queues"].get(name, []), wanted)
        raise UsageError(f"there is no queue {name!r}; {nearest(name, seen['queues'])}")

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        return queues.traces(self._call("Harness.look")["queues"], ids)

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        found = self._call("Harness.look")["queues"].items()
        return {name: queues.stored(messages) for name, messages in found}

    def _declared(self) -> dict[str, dict[str, str]]:
        """Each setting is QUEUE.ATTRIBUTE, or `queues` with names."""
        declared: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for key, value in self._service.settings.items():
            name, _, attribute = key.rpartition(".")
            if key == "queues":
                declared |= {each: declared[each] for each in re.findall(r"[^\s,]+", value)}
            elif name:
                declared[name][attribute] = value
            else:
                where = f"service.{self._service.name}.settings.{key}"
                raise UsageError(f'{where}: write queues = "a, b", or a.VisibilityTimeout = 60')
        for name in (name for name in declared if name.endswith(".fifo")):
            declared[name].setdefault("FifoQueue", "true")
        # A queue for dead letters must be there before one that names it.
        return dict(sorted(declared.items(), key=lambda item: "RedrivePolicy" in item[1]))

    def _load(self, state: Any) -> None:
        self._call("Harness.load", **state, shift=not self._rewinds)

    def _call(self, target: str, /, **values: Any) -> Any:
        with self._guard("answer"):
            return self._ask(target, values)

    def _ask(self, target: str, values: Mapping[str, Any]) -> Any:
        self._kept = self._kept or http.client.HTTPConnection(*self.host.address)
        headers = {"X-Amz-Target": target, "Authorization": self._identity}
        self._kept.request("POST", "/", json.dumps(values).encode(), headers)
        response = self._kept.getresponse()
        answer = json.loads(response.read())
        if response.status != http.HTTPStatus.OK:
            raise UsageError(answer["message"])
        return answer

    def _arguments(self) -> list[str]:
        return [self.host.interface, str(self.host.address[1]), self._identity]

    def _answers(self) -> bool:
        with contextlib.suppress(OSError, ValueError, UsageError, self.error):
            return bool(self._ask("Harness.look", {}))
        self._hang_up()
        return False

    def _hang_up(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None
