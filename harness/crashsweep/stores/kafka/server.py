"""Kafka as a `StoreServer`. It is too slow to start for each trial, so it is put back instead.

A log keeps the records of finished jobs. So `traces` and `contents` have only those that are still
pending: some group that reads the topic has not committed past them, or no group reads it.
"""

import contextlib
import math
import pickle
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.baseline import LateReader
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Rows, Service
from crashsweep.model.thresholds import SESSIONS_KEPT
from crashsweep.stores import queues
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import ConnectedServer
from crashsweep.stores.kafka import apis, records, topics
from crashsweep.stores.kafka.client import TIMEOUT_MS, Client, Refusal
from crashsweep.stores.kafka.describe import describe, named_by_reply
from crashsweep.stores.kafka.framer import SESSION, KafkaFramer
from crashsweep.stores.kafka.groups import Groups, Partition
from crashsweep.stores.kafka.program import NODE
from crashsweep.stores.kafka.settings import DEFAULTS, ON_THE_VIRTUAL_CLOCK
from crashsweep.stores.kafka.topics import Log, Topic, Topics
from crashsweep.system.sockets import LOOPBACK, Port
from crashsweep.wire.dialect import Dialect, Opening

_ENDING = ["PrepareCommit", "PrepareAbort", "PrepareEpochFence"]


class Snapshot(NamedTuple):
    topics: Topics
    # By group, how many of a partition's records it has left behind. Offsets may differ next time.
    passed: dict[tuple[str, Partition], int]

    def with_readers(self, readers: Collection[LateReader]) -> "Snapshot":
        every = {name: Topic(b"", (Log(),) * count) for _, name, count in readers} | self.topics
        at_the_end = {
            (group, (name, index)): len(list(log.records))
            for group, name, _ in readers
            for index, log in enumerate(every[name].logs)
        }
        return Snapshot(every, at_the_end | self.passed)


class KafkaServer(ConnectedServer[Client]):
    title, error = "Kafka", Refusal

    def __init__(self, service: Service, host: Host, *, rewinds: bool) -> None:
        super().__init__(service, host)
        self._rewinds, self._controller = rewinds, Port()
        self._groups = Groups()
        self._topics: Topics = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._restarting = False
        self._assumed: frozenset[LateReader] = frozenset()
        # How many of each partition's records `catch_up` has given, and when it last looked.
        self._given: dict[Partition, int] = {}
        self._looked = -math.inf
        # When each group last had a record pending.
        self._busy: dict[str, float] = {}
        self._behind: set[str] = set()

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(None)
            self._boot()
            # Each coordinator makes its own topic when it is first asked for.
            for kind in (0, 1):
                self._client.call(apis.FIND_COORDINATOR, key=self._identity, kind=kind)
            if seed:
                present, self._snapshots = pickle.loads((seed / "kafka.pickle").read_bytes())
                self._build(present)

    def stop(self) -> None:
        super().stop()
        self._controller.release()

    def export(self, seed: Path) -> None:
        seed.mkdir(parents=True, exist_ok=True)
        (seed / "kafka.pickle").write_bytes(pickle.dumps((self._taken(), self._snapshots)))

    def dialect(self) -> Dialect:
        given = self._service.settings.get("group.consumer.session.timeout.ms")
        session = float(given) / 1000 if given else SESSION
        framer = partial(KafkaFramer, self._groups, self.host.address[1], session)
        return Dialect(framer, describe, named_by_reply=named_by_reply, opening=Opening)

    def now(self) -> float:
        """It tells the time only as it appends a record."""
        with self._guard("tell the time"):
            client, name = self._client, self._identity
            topics.create(client, name, 1, {"message.timestamp.type": "LogAppendTime"})
            told = topics.produce(client, name, 0, records.one_empty_record())["time"]
            topics.delete(client, [name])
        return float(told / 1000)

    def snapshot(self, name: str) -> None:
        self._snapshots[name] = self._taken()

    def restore(self, name: str) -> None:
        self.recover()
        with self._guard("restore a snapshot"):
            self._abort_transactions()
            for _ in patiently("Kafka to empty its groups"):
                if not (groups := self._group_names()):
                    break
                self._evict(groups)
                self._client.ask(apis.DELETE_GROUPS, groups=groups)
            self._build(self._snapshots[name].with_readers(self._assumed))

    def recover(self) -> None:
        if not self.host.alive():
            self._restarting = self._rewinds
            super().recover()
            self._groups.changed = self._groups.ending = True

    def late_readers(self) -> frozenset[LateReader]:
        late = ((g, name) for g, name in self._groups.starting_at_the_end() if name in self._topics)
        return frozenset((group, name, len(self._topics[name].logs)) for group, name in late)

    def assume(self, readers: frozenset[LateReader]) -> None:
        self._assumed = readers

    def rebalance(self) -> bool:
        with self._guard("take a consumer out of its group"):
            return self._evict(self._group_names())

    def is_behind(self, wall: float) -> bool:
        """A transaction that times out lets the records behind it through, with no request."""
        blocked = any(log.blocked for topic in self._topics.values() for log in topic.logs)
        return self._groups.changed or (blocked and wall > self._looked + 1)

    def catch_up(self, wall: float) -> list[tuple[str, dict[str, Any]]]:
        self._groups.changed, self._looked, new = False, wall, []
        self._look()
        for partition, log in self._logs():
            every = list(log.records)
            new += [(partition[0], each.row) for each in every[self._given.get(partition, 0) :]]
            self._given[partition] = len(every)
        self._behind = {group for _, _, groups in self._pending() for group in groups}
        return new

    def longest_step(self, now: float) -> float:
        """A rebalance that a step caused would deliver again whatever is pending."""
        self._busy |= dict.fromkeys(self._behind, now)
        recent = {group for group, at in self._busy.items() if now < at + SESSIONS_KEPT}
        return self._groups.longest_step(now, recent)

    def query(self, text: str) -> Rows:
        name, wanted = queues.parts(text)
        self._look()
        every = (log.records for (topic, _), log in self._logs() if topic == name)
        return queues.rows([record.row for each in every for record in each], wanted)

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        return queues.traces(self._messages(), ids)

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        return {name: queues.stored(rows) for name, rows in self._messages().items()}

    def _messages(self) -> dict[str, queues.Messages]:
        self._look()
        found: dict[str, queues.Messages] = {}
        for name, record, _ in self._pending():
            found.setdefault(name, []).append(record.row)
        return found

    def _pending(self) -> Iterator[tuple[str, records.Record, list[str]]]:
        """Each such record, with its topic and the groups that have yet to pass it."""
        groups = self._groups
        for partition, log in self._logs():
            readers = [group for group, names in groups.topics.items() if partition[0] in names]
            done = {group: groups.committed.get((group, partition), 0) for group in readers}
            for record in log.records:
                if (behind := [g for g in readers if done[g] <= record.offset]) or not readers:
                    yield partition[0], record, behind

    def _logs(self) -> Iterator[tuple[Partition, Log]]:
        for name, topic in sorted(self._topics.items()):
            yield from (((name, index), log) for index, log in enumerate(topic.logs))

    def _look(self) -> None:
        with self._guard("read its topics"):
            if self._groups.ending:
                self._await_transactions(_ENDING)
                self._groups.ending = False
            self._topics = topics.read(self._client, self._topics)
            self._groups.committed = dict(self._offsets())
        for group, (name, _) in self._groups.committed:
            self._groups.topics[group].add(name)

    def _offsets(self) -> Iterator[tuple[tuple[str, Partition], int]]:
        for group in self._group_names():
            for topic in self._client.call(apis.OFFSET_FETCH, group=group)["topics"]:
                for each in topic["partitions"]:
                    yield (group, (topic["name"], each["index"])), each["offset"]

    def _taken(self) -> Snapshot:
        self._look()
        logs = dict(self._logs())
        passed = {
            (group, partition): sum(record.offset < offset for record in logs[partition].records)
            for (group, partition), offset in self._groups.committed.items()
            if partition in logs
        }
        return Snapshot(self._topics, passed)

    def _build(self, snapshot: Snapshot) -> None:
        client, committed = self._client, {}
        self._topics = topics.restore(client, topics.read(client, self._topics), snapshot.topics)
        logs = dict(self._logs())
        for (group, partition), passed in snapshot.passed.items():
            offsets = [*(record.offset for record in logs[partition].records), logs[partition].end]
            committed[group, partition] = offsets[passed]
            at = {"index": partition[1], "offset": offsets[passed], "epoch": -1, "metadata": ""}
            asked = [{"name": partition[0], "partitions": [at]}]
            client.call(apis.OFFSET_COMMIT, group=group, generation=-1, member="", topics=asked)
        self._groups.reset(committed)
        self._given = {partition: len(list(log.records)) for partition, log in logs.items()}
        self._busy, self._behind, self._looked = {}, set(), -math.inf

    def _group_names(self) -> list[str]:
        return [each["group"] for each in self._client.call(apis.LIST_GROUPS)["groups"]]

    def _evict(self, groups: list[str]) -> bool:
        """The broker does not list one that has been given its id, and has yet to join with it."""
        client, known, evicted = self._client, self._groups.members, False
        members = {key: member.instance for key, member in known.items()}
        for group in client.ask(apis.DESCRIBE_GROUPS, groups=groups)["groups"]:
            members |= {(group["group"], m["member"]): m["instance"] for m in group["members"]}
        for (group, member), instance in members.items():
            leaver = {"member": member, "instance": instance or None}
            if (group, member) in known and known[group, member].assigned_by_broker:
                answer = client.ask(apis.GROUP_HEARTBEAT, group=group, epoch=-1, **leaver)
            else:
                answer = client.ask(apis.LEAVE_GROUP, group=group, members=[leaver])
            evicted |= not apis.errors_in(answer)
        return evicted

    def _abort_transactions(self) -> None:
        for each in self._transactions(["Ongoing"]):
            self._client.ask(apis.INIT_PRODUCER_ID, transaction=each, timeout=TIMEOUT_MS)
        self._await_transactions(["Ongoing", *_ENDING])

    def _await_transactions(self, states: list[str]) -> None:
        """One is answered before its partitions have learnt of its end."""
        for _ in patiently("Kafka to end a transaction"):
            if not self._transactions(states):
                return

    def _transactions(self, states: list[str]) -> list[str]:
        answer = self._client.call(apis.LIST_TRANSACTIONS, states=states, producers=[])
        return [each["transaction"] for each in answer["transactions"]]

    def _arguments(self) -> list[str]:
        port, controller = self.host.address[1], f"{LOOPBACK}:{self._controller.number}"
        fixed = {
            **NODE,
            "listeners": f"PLAINTEXT://{self.host.interface}:{port},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": f"{self.host.data}/logs",
        }
        settings = self._settings(DEFAULTS | (ON_THE_VIRTUAL_CLOCK if self._rewinds else {}), fixed)
        for name, value in settings.items():
            if re.search(r"[\n\r\\]", name + value):
                where = f"service.{self._service.name}"
                raise UsageError(f"{where}: {name} cannot hold a line break or a backslash")
        return ["\n".join(f"{name}={value}" for name, value in settings.items())]

    def _answers(self) -> bool:
        """The port stays ours while the server is down, so no stranger can be on it."""
        with contextlib.suppress(Refusal, OSError):
            if self._restarting:
                self._forget_the_broker()
            return bool(self._client.ask(apis.METADATA, topics=[])["brokers"])
        self._hang_up()
        return False

    def _forget_the_broker(self) -> None:
        """The controller would keep it out until the session of its last life had run out."""
        with contextlib.closing(Client((LOOPBACK, self._controller.number))) as controller:
            controller.call(apis.UNREGISTER_BROKER, broker=int(NODE["node.id"]))
        self._restarting = False

    def _connect(self) -> Client:
        return Client(self.host.address)
