"""What the wire has shown of consumers and transactions, on all connections to one broker."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crashsweep.model.thresholds import WITHIN_A_SESSION
from crashsweep.stores.kafka.apis import EARLIEST, LATEST
from crashsweep.stores.kafka.records import Record
from crashsweep.stores.transaction import Sessions

# A topic, and the number of one of its partitions.
Partition = tuple[str, int]


@dataclass
class Member:
    # The silence after which it is out of its group.
    session: float
    instance: str
    # It speaks the protocol in which the broker assigns the partitions.
    assigned_by_broker: bool
    # When it was last heard. None is since the clock was last asked.
    heard: float | None = None


@dataclass
class Consumer:
    groups: set[str] = field(default_factory=set)
    # Each topic whose offset it has asked for, with the time that it gave.
    asked: set[tuple[str, int]] = field(default_factory=set)


class Groups:
    def __init__(self) -> None:
        self.reset({})

    def reset(self, committed: dict[tuple[str, Partition], int]) -> None:
        self.transactions = Sessions()
        # By group and id.
        self.members: dict[tuple[str, str], Member] = {}
        self.topics: defaultdict[str, set[str]] = defaultdict(set)
        self.committed = dict(committed)
        # Each process that has looked for a group's coordinator, by its port of the relay.
        self.consumers: dict[bytes, Consumer] = {}
        self._delivered: defaultdict[Partition, dict[int, Record]] = defaultdict(dict)
        # The broker may hold something new; and a transaction may be on its way to its end.
        self.changed = self.ending = True

    def deliver(self, partition: Partition, records: Iterable[Record]) -> None:
        self._delivered[partition] |= {record.offset: record for record in records}

    def passed(self, group: str, partition: Partition, offset: int) -> Iterator[Record]:
        """The records that a commit of that offset leaves behind. They link it to their jobs."""
        done = self.committed.get((group, partition), 0)
        return (each for at, each in self._delivered[partition].items() if done <= at < offset)

    def starting_at_the_end(self) -> Iterator[tuple[str, str]]:
        """Each such group, with its topic. One that starts at the beginning may look at both."""
        for each in self.consumers.values():
            for topic, time in each.asked:
                if time == LATEST and (topic, EARLIEST) not in each.asked:
                    yield from ((g, topic) for g in each.groups if topic in self.topics[g])

    def hear(self, group: str, member: str) -> None:
        if known := self.members.get((group, member)):
            known.heard = None

    def longest_step(self, now: float, groups: set[str]) -> float:
        """So that those groups lose no member which still sends its heartbeats."""
        step = math.inf
        for (group, _), member in self.members.items():
            member.heard = now if member.heard is None else member.heard
            if group in groups and now < member.heard + member.session:
                left = member.heard + member.session * WITHIN_A_SESSION - now
                step = min(step, max(left, member.session * (1 - WITHIN_A_SESSION) / 2))
        return step
