"""What the broker holds, as the wire has shown it.

To look at a message is to take it, and putting it back marks it as redelivered. So the relay's
framers keep this copy. What leaves a queue unseen is learned from the server's count.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from crashsweep.stores.rabbitmq import frames
from crashsweep.stores.rabbitmq.frames import Method
from crashsweep.stores.rabbitmq.routing import BUILT_IN, Binding, route
from crashsweep.wire.values import as_text, clip

_PERSISTENT = 2
_LIMITS = ("x-message-ttl", "x-max-length", "x-max-length-bytes")
# More than the error in our idea of when a message came.
_MARGIN = 0.1
# How many messages a queue has ready, or None if it is gone.
Count = Callable[[str], int | None]


@dataclass(frozen=True)
class Content:
    exchange: str
    key: str
    header: bytes
    body: bytes

    @cached_property
    def properties(self) -> dict[str, Any]:
        return frames.properties(self.header)

    @cached_property
    def texts(self) -> tuple[str, str]:
        return as_text(self.body), clip(json.dumps(self.properties))


@dataclass(eq=False)
class Entry:
    """A message in one queue."""

    content: Content
    # The channel that has it and has not settled it.
    holder: object = None
    returns: int = 0
    expires: bool = False
    # The time of the first step of the clock that found it here.
    since: float | None = None


@dataclass
class Queue:
    declared: Method
    # The connection of an exclusive one.
    owner: object = None
    entries: list[Entry] = field(default_factory=list)
    consumers: int = 0
    # The server has told a client of fewer messages, so it may have expired and been made anew.
    doubted: bool = False
    # The last that were acknowledged. A crash may bring them back.
    settled: deque[Entry] = field(default_factory=lambda: deque(maxlen=1000))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return frames.table(self.declared["arguments"])

    @property
    def is_quorum(self) -> bool:
        return bool(self.arguments.get("x-queue-type") == "quorum")

    @property
    def ready(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.holder is None]

    @property
    def is_expiring(self) -> bool:
        """To count its messages would be to use it, and to put its end off."""
        return "x-expires" in self.arguments and not self.consumers

    def time_to_live(self, entry: Entry) -> float:
        own = entry.content.properties["expiration"] if entry.expires else ""
        limits = (str(self.arguments.get("x-message-ttl")), own)
        return min((int(each) / 1000 for each in limits if each.isdecimal()), default=math.inf)

    def dead_letter(self, content: Content) -> Content | None:
        if (exchange := self.arguments.get("x-dead-letter-exchange")) is None:
            return None
        key = self.arguments.get("x-dead-letter-routing-key", content.key)
        return replace(content, exchange=str(exchange), key=str(key))

    def may_drop(self, entry: Entry) -> bool:
        """By age, by length, or after too many deliveries."""
        limited = any(limit in self.arguments for limit in _LIMITS)
        return limited or entry.expires or (entry.returns > 0 and self.is_quorum)


@dataclass
class Layout:
    exchanges: dict[str, Method] = field(default_factory=dict)
    queues: dict[str, Queue] = field(default_factory=dict)
    bindings: dict[Binding, None] = field(default_factory=dict)

    def lasting(self) -> "Layout":
        """A copy of what would be left if every client went."""
        queues = {
            name: Queue(queue.declared, entries=[_afresh(e) for e in queue.entries])
            for name, queue in self.queues.items()
            if queue.owner is None and not (queue.declared["auto_delete"] and queue.consumers)
        }
        bindings = {b: None for b in self.bindings if b.destination in queues or not b.to_queue}
        return Layout(dict(self.exchanges), queues, bindings)


class Shadow:
    def __init__(self) -> None:
        self.now = Layout()
        # All that may exist, whatever has become of it here: it is deleted after each run.
        self.queue_names: set[str] = set()
        self.exchange_names: set[str] = set()
        self.has_had_a_consumer = False

    def reset(self, layout: Layout) -> None:
        self.now, self.has_had_a_consumer = layout.lasting(), False
        self.queue_names, self.exchange_names = {*layout.queues}, {*layout.exchanges}

    def declare_exchange(self, said: Method) -> bool:
        """Each `declare` says whether it is new."""
        if (name := said["exchange"]) in self.now.exchanges or not name or name.startswith("amq."):
            return False
        self.exchange_names.add(name)
        self.now.exchanges[name] = said
        return True

    def declare_queue(self, said: Method, connection: object) -> bool:
        if (name := said["queue"]) in self.now.queues:
            return False
        self.queue_names.add(name)
        self.now.queues[name] = Queue(said, connection if said["exclusive"] else None)
        return True

    def bind(self, binding: Binding) -> None:
        ends = self.now.queues if binding.to_queue else {*self.now.exchanges, *BUILT_IN}
        if binding.exchange in (*self.now.exchanges, *BUILT_IN) and binding.destination in ends:
            self.now.bindings[binding] = None

    def unbind(self, unwanted: Callable[[Binding], bool]) -> None:
        gone = [binding for binding in self.now.bindings if unwanted(binding)]
        for binding in gone:
            del self.now.bindings[binding]
        for name in {b.exchange for b in gone} - {b.exchange for b in self.now.bindings}:
            if self.now.exchanges.get(name, {}).get("auto_delete"):
                self.delete_exchange(name)

    def delete_exchange(self, name: str) -> None:
        self.now.exchanges.pop(name, None)
        self.unbind(lambda b: b.exchange == name or (b.destination == name and not b.to_queue))

    def delete_queue(self, name: str) -> None:
        self.now.queues.pop(name, None)
        self.unbind(lambda binding: binding.destination == name and binding.to_queue)

    def purge(self, name: str) -> None:
        if queue := self.now.queues.get(name):
            queue.entries = [entry for entry in queue.entries if entry.holder is not None]

    def counted(self, name: str, ready: int) -> None:
        if (queue := self.now.queues.get(name)) and queue.is_expiring:
            queue.doubted |= ready < len(queue.ready)

    def count_consumers(self, name: str, change: int) -> None:
        self.has_had_a_consumer = True
        if queue := self.now.queues.get(name):
            queue.consumers += change
            if queue.consumers <= 0 and queue.declared["auto_delete"]:
                self.delete_queue(name)

    def publish(self, content: Content, *, dead: bool = False) -> None:
        """A dead letter has lost its own expiry."""
        expires = "expiration" in content.properties and not dead
        for name in self._routed(content):
            self.now.queues[name].entries.append(Entry(content, expires=expires))

    def deliver(self, name: str, content: Content, holder: object, *, again: bool) -> Entry:
        """The wire is right, wherever the message was thought to be."""
        own = self.now.queues.get(name)
        places = [(own, own.ready), (own, own.entries if again else [])] if own else []
        places += [(q, [*filter(q.may_drop, q.ready)]) for q in self.now.queues.values() if own]
        entry = Entry(content)
        for queue, entries in places:
            if alike := [each for each in entries if each.content.body == content.body]:
                entry = min(alike, key=lambda each: each.content.header != content.header)
                if queue is not own:
                    queue.entries.remove(entry)
                break
        entry.content, entry.holder = content, holder
        if own and entry not in own.entries:
            own.entries.append(entry)
        return entry

    def settle(self, name: str, entry: Entry, holder: object, fate: str) -> None:
        """Its fate is "ack", "requeue" or "dead"."""
        queue = self.now.queues.get(name)
        if not queue or entry.holder is not holder or entry not in queue.entries:
            return
        entry.holder = None
        if fate == "requeue":
            entry.returns += 1
        elif fate == "dead":
            self._dead_letter(queue, entry)
        else:
            queue.entries.remove(entry)
            queue.settled.append(entry)

    def disconnect(self, connection: object) -> None:
        for name in [name for name, queue in self.now.queues.items() if queue.owner is connection]:
            self.delete_queue(name)

    def longest_step(self, now: float) -> float:
        """Stop on each side of a message's expiry, if that of its queue may be near.

        Erlang fires timers that one step has passed in the order in which they were set.
        """
        stops = []
        for queue in self.now.queues.values():
            for entry in queue.ready if queue.is_expiring else ():
                entry.since = now if entry.since is None else entry.since
                left = entry.since + queue.time_to_live(entry) - now
                stops += [left - _MARGIN, left + _MARGIN]
        return min((stop for stop in stops if stop > _MARGIN / 10), default=math.inf)

    def catch_up(self, count: Count, exists: Callable[[str], bool]) -> None:
        """Follow what has expired or overflowed."""
        # Dead letters may go round in a circle, but a count is short only where one has left.
        for _ in range(len(self.now.queues)):
            # What can be counted comes first, as the rest is told from it.
            shared = [name for name, queue in self.now.queues.items() if queue.owner is None]
            shared.sort(key=lambda name: self.now.queues[name].is_expiring)
            if not sum(self._follow(name, count, exists) for name in shared):
                return

    def restarted(self, count: Count) -> None:
        """A crash loses what was not durable, and the last writes of what was."""
        for name in [name for name, said in self.now.exchanges.items() if not said["durable"]]:
            self.delete_exchange(name)
        for name, queue in [*self.now.queues.items()]:
            if queue.owner is not None or (left := count(name)) is None:
                self.delete_queue(name)
                continue
            kept, settled = (
                [e for e in entries if queue.is_quorum or _is_persistent(e)]
                for entries in (queue.entries, queue.settled)
            )
            back = settled[len(kept) - left :] if left > len(kept) else []
            queue.entries = [replace(entry, holder=None) for entry in (back + kept)[:left]]
            queue.consumers = 0

    def _dead_letter(self, queue: Queue, entry: Entry) -> None:
        queue.entries.remove(entry)
        if letter := queue.dead_letter(entry.content):
            self.publish(letter, dead=True)

    def _follow(self, name: str, count: Count, exists: Callable[[str], bool]) -> bool:
        """Says whether a message has left the queue."""
        queue = self.now.queues[name]
        before, suspects = len(queue.entries), [*filter(queue.may_drop, queue.ready)]
        if str(queue.arguments.get("x-overflow")).startswith("reject"):
            suspects.reverse()
        if queue.is_expiring or queue.doubted:
            suspects = self._find_onward(name, suspects, count)
        if suspects or queue.doubted:
            if (left := count(name)) is None:
                self.delete_queue(name)
                return False
            for entry in suspects[: max(len(queue.ready) - left, 0)]:
                self._dead_letter(queue, entry)
            # These went with the queue, and so are no dead letters.
            for entry in queue.ready[: -left or None] if queue.doubted else ():
                queue.entries.remove(entry)
            queue.doubted = False
        elif queue.is_expiring and not exists(name):
            self.delete_queue(name)
        return len(queue.entries) < before

    def _find_onward(self, name: str, suspects: list[Entry], count: Count) -> list[Entry]:
        """Follow those that show as a surplus further on. Returns those that could show nowhere."""
        queues, traceless = self.now.queues, []
        count = cache(count)
        for entry in suspects:
            if not (onward := [*self._onward(queues[name], entry.content, {name})]):
                traceless.append(entry)
            elif sum((count(each) or 0) - len(queues[each].ready) for each in onward) > 0:
                self._dead_letter(queues[name], entry)
        return traceless

    def _onward(self, queue: Queue, content: Content, seen: set[str]) -> Iterator[str]:
        """The queues that it would pass as a dead letter, as far as they may be counted."""
        if letter := queue.dead_letter(content):
            for name in sorted(self._routed(letter) - seen):
                seen.add(name)
                if (next_ := self.now.queues[name]).owner is None and not next_.is_expiring:
                    yield name
                yield from self._onward(next_, letter, seen)

    def _routed(self, content: Content) -> set[str]:
        way = content.exchange, content.key, content.properties["headers"]
        return route(self.now.exchanges, self.now.bindings, *way) & self.now.queues.keys()


def _afresh(entry: Entry) -> Entry:
    return replace(entry, holder=None, since=None)


def _is_persistent(entry: Entry) -> bool:
    return entry.content.properties.get("delivery_mode") == _PERSISTENT
