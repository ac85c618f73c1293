"""Kafka's framer.

    a produce                     a call, or a send with acks=0
    a fetch                       a call
    an offset commit              a call, which carries the records that it passes
    the end of a transaction      a call, which carries the transaction's records and offsets
    a request to join a group     a call, which shows that a second worker is waiting its turn
    any other request             no operation

The broker's address becomes the relay's. The versions on offer end at those that are read here.
In production a topic is there, and an idle worker fetches from it. So a consumer's question about a
topic creates it, and a topic that is being created is said to lack a leader, and not to be unknown.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crashsweep.model.exchange import Command, Message, Reply
from crashsweep.stores.kafka import apis, replies
from crashsweep.stores.kafka.apis import Api
from crashsweep.stores.kafka.codec import Fields, Reader, fields_of
from crashsweep.stores.kafka.groups import Consumer, Groups, Member, Partition
from crashsweep.stores.kafka.records import Record, batches
from crashsweep.system.sockets import LOOPBACK
from crashsweep.wire.framer import Framer, Incoming, Outgoing, PassingError, WireError
from crashsweep.wire.stream import Stream
from crashsweep.wire.values import Values, count

_ADDRESSED = (apis.METADATA, apis.FIND_COORDINATOR, apis.DESCRIBE_CLUSTER)
_PROMPT = (*_ADDRESSED, apis.HEARTBEAT, apis.OFFSET_FETCH, apis.LIST_OFFSETS)
_COMMITS = (apis.OFFSET_COMMIT, apis.TXN_OFFSET_COMMIT)
_MEMBERSHIP = (apis.JOIN_GROUP, apis.HEARTBEAT, apis.GROUP_HEARTBEAT, apis.LEAVE_GROUP)
_SUBSCRIPTION = fields_of("version:h topics[:s]", 0)
# The broker's default, for the protocol in which it decides that.
SESSION = 45.0
_PASSING = {apis.PRODUCE: "NOT_ENOUGH_REPLICAS", apis.FETCH: "NOT_LEADER_OR_FOLLOWER"}


@dataclass
class _Request:
    api: Api | None
    version: int
    fields: Fields
    message: Message | None = None
    # The answer that it is to get, in place of the broker's.
    error: bytes | None = None


class KafkaFramer(Framer):
    def __init__(
        self, groups: Groups | None = None, port: int = 0, session: float = SESSION
    ) -> None:
        """The broker says that it is at `port`."""
        self._groups, self._session = groups or Groups(), session
        self._client, self._server = Stream("Kafka", "client"), Stream("Kafka", "server")
        self._theirs = self._ours = LOOPBACK.encode() + port.to_bytes(4)
        self._awaited: dict[int, _Request] = {}
        self._gathered = b""
        # Within a fetch session, a request names only the partitions whose offset has moved.
        self._positions: dict[Partition, int] = {}

    def reached_at(self, port: int) -> None:
        self._ours = LOOPBACK.encode() + port.to_bytes(4)

    def from_client(self, data: bytes) -> list[Outgoing]:
        with _reading(self._client):
            return [self._request(frame) for frame in _frames(self._client, data)]

    def from_server(self, data: bytes) -> list[Incoming]:
        if data and not self._awaited:
            raise self._server.unexpected(data)
        pieces = []
        with _reading(self._server):
            for frame in _frames(self._server, data):
                answer = self._response(frame)
                self._gathered += answer.data
                pieces.append(answer._replace(data=b"" if self._more_follows() else self._drain()))
        return [piece for piece in pieces if piece.data or piece.message]

    def server_closed(self) -> list[Incoming]:
        return [Incoming(rest)] if (rest := self._drain() + self._server.drain()) else []

    def ended(self) -> None:
        """What is unanswered may have been done."""
        if any(each.api is not apis.FETCH for each in self._awaited.values()):
            self._groups.changed = self._groups.ending = True

    def forwarded(self, piece: Outgoing) -> None:
        if (message := piece.message) and message.kind == "send":
            self._groups.changed = True

    def failing(self, piece: Outgoing) -> PassingError | None:
        """The broker gets a question in its place, so that the answers keep their order."""
        number = int.from_bytes(piece.data[8:12], signed=True)
        request = self._awaited.get(number)
        if not (request and request.api and request.message) or request.api in _MEMBERSHIP:
            return None
        code = apis.CODES[_PASSING.get(request.api, "COORDINATOR_LOAD_IN_PROGRESS")]
        failed = dict.fromkeys(("offset", "time", "start", "end", "stable", "replica"), -1)
        nothing = {"error": code, "refused": [], "records": b""}
        topics = [
            {**topic, "partitions": [each | failed | nothing for each in topic["partitions"]]}
            for topic in request.fields.get("topics", ())
        ]
        answer = {"error": code, "topics": topics, "producer": -1, "epoch": -1}
        if request.api is apis.FETCH:
            # Within a session, the request does not name all that the answer would have to.
            evicted = {"error": apis.CODES["FETCH_SESSION_ID_NOT_FOUND"], "topics": []}
            answer = evicted if request.fields.get("epoch", 0) > 0 else {"topics": topics}
        request.error = request.api.answer(request.version, number, answer)
        return PassingError(apis.API_VERSIONS.ask(0, number, {}), lambda answer: answer)

    def _more_follows(self) -> bool:
        """The next request has waited behind this one, and is answered at once.

        After a long step, a client that was woken by the first answer alone would find that the
        second request had timed out. librdkafka may then stay out of its group for minutes.
        """
        following = next(iter(self._awaited.values()), None)
        return following is not None and following.api in _PROMPT

    def _drain(self) -> bytes:
        data, self._gathered = self._gathered, b""
        return data

    def _request(self, frame: bytes) -> Outgoing:
        key, version, number = struct.unpack_from("!hhi", frame, 4)
        api = _known(key, version)
        consumer = self._consumer(api, version, frame)
        if api is apis.METADATA and version >= 4 and consumer:
            frame = api.with_byte(version, frame, "create", 1)
        read = api and (api.versions or api is apis.METADATA)
        request = _Request(api, version, api.asked(version, frame) if api and read else {})
        if api and api.versions:
            request.message = self._message(api, request.fields)
        if not (request.message and request.message.kind == "send"):
            self._awaited[number] = request
        return Outgoing(frame, request.message)

    def _consumer(self, api: Api | None, version: int, frame: bytes) -> Consumer | None:
        """The client is one once it has looked for a group. Notes where it asks to start."""
        if api is apis.FIND_COORDINATOR and not api.asked(version, frame).get("kind"):
            self._groups.consumers.setdefault(self._ours, Consumer())
        consumer = self._groups.consumers.get(self._ours)
        if api is apis.LIST_OFFSETS and consumer:
            asked = _partitions(api.asked(version, frame))
            consumer.asked |= {(topic, each["time"]) for (topic, _), each in asked}
        return consumer

    def _message(self, api: Api, asked: Fields) -> Message | None:
        transaction, transactions = asked.get("transaction"), self._groups.transactions
        if api in _MEMBERSHIP:
            self._groups.hear(asked["group"], asked.get("member", ""))
            joins = api is apis.JOIN_GROUP or asked.get("epoch") == 0
            return (
                Message((Command(f"{apis.JOIN_GROUP.name} {asked['group']}"),)) if joins else None
            )
        if api is apis.END_TXN:
            return transactions.end(transaction or "", Command(api.name), commits=asked["commits"])
        if api is apis.FETCH:
            self._positions |= {partition: each["offset"] for partition, each in _partitions(asked)}
            return Message(
                (Command(" ".join([api.name, *sorted({t for t, _ in self._positions})])),)
            )
        commands = tuple(self._command(api, asked, topic) for topic in asked["topics"])
        if transaction:
            return transactions.run(transaction, commands)
        return Message(commands, kind="send" if asked.get("acks") == 0 else "call")

    def _command(self, api: Api, asked: Fields, topic: Fields) -> Command:
        text, name = f"{api.name} {topic['name']}", topic["name"]
        if api is apis.PRODUCE:
            sent = (batch for each in topic["partitions"] for batch in batches(each["records"]))
            return Command(text, _texts([record for batch in sent for record in batch.records]))
        group = asked["group"]
        passed = [
            record
            for each in topic["partitions"]
            for record in self._groups.passed(group, (name, each["index"]), each["offset"])
        ]
        whose = apis.AS_A_MEMBER if asked.get("member") else "for"
        return Command(f"{text} {whose} {group}", _texts(passed))

    def _response(self, frame: bytes) -> Incoming:
        request = self._awaited.pop(int.from_bytes(frame[4:8], signed=True))
        api, frame = request.api, request.error or frame
        if api is apis.METADATA and request.fields.get("create", True):
            frame = replies.being_created(frame, request.version, request.fields["topics"])
        if api in _ADDRESSED:
            return Incoming(frame.replace(self._theirs, self._ours))
        if api is apis.API_VERSIONS:
            return Incoming(replies.capped(frame, request.version))
        if not (api and api.versions):
            # It may have made a topic, moved an offset or aborted a transaction.
            self._groups.changed |= api in (None, apis.INIT_PRODUCER_ID)
            self._groups.ending |= api is apis.INIT_PRODUCER_ID
            return Incoming(frame)
        answer = api.answered(request.version, frame)
        if api in _MEMBERSHIP:
            self._note_member(api, request.fields, answer)
            return Incoming(frame, request.message, Reply("empty", "") if request.message else None)
        return Incoming(frame, request.message, self._reply(request, answer))

    def _reply(self, request: _Request, answer: Fields) -> Reply:
        groups, errors = self._groups, apis.errors_in(answer)
        if request.api is apis.FETCH and (delivered := self._delivered(answer)):
            records = [record for each in delivered.values() for record in each]
            summary = f"{count(len(records), 'record')} of {', '.join(sorted(delivered))}"
            return Reply("data", summary, _texts(records))
        if errors:
            early = not request.error and apis.NOT_YET.issuperset(errors)
            return Reply("void" if early else "error", apis.spell(errors[0]))
        if request.api is apis.FETCH:
            return Reply("empty", "no record")
        for partition, each in _partitions(request.fields) if request.api in _COMMITS else ():
            groups.topics[group := request.fields["group"]].add(partition[0])
            groups.changed |= groups.committed.get((group, partition)) != each["offset"]
            if request.api is apis.OFFSET_COMMIT:
                groups.committed[group, partition] = each["offset"]
        groups.changed |= request.api not in _COMMITS
        groups.ending |= request.api is apis.END_TXN
        return Reply("data", "ok")

    def _delivered(self, answer: Fields) -> dict[str, list[Record]]:
        """A batch comes whole, though the client may have asked for only its last records."""
        found: dict[str, list[Record]] = {}
        for partition, each in _partitions(answer):
            every = (record for batch in batches(each["records"]) for record in batch.records)
            if records := [r for r in every if r.offset >= self._positions.get(partition, 0)]:
                self._groups.deliver(partition, records)
                found.setdefault(partition[0], []).extend(records)
        return found

    def _note_member(self, api: Api, asked: Fields, answer: Fields) -> None:
        groups, group = self._groups, asked["group"]
        member = answer.get("member") or asked.get("member", "")
        if api is apis.LEAVE_GROUP or (api is apis.GROUP_HEARTBEAT and asked["epoch"] == -1):
            for each in asked.get("members", [asked]):
                groups.members.pop((group, each["member"]), None)
        elif api is not apis.HEARTBEAT and member:
            session = asked["session"] / 1000 if "session" in asked else self._session
            groups.members[group, member] = Member(
                session,
                asked.get("instance", ""),
                api is apis.GROUP_HEARTBEAT,
            )
            names = set(asked.get("names", ()))
            for each in asked["protocols"][:1] if asked.get("kind") == "consumer" else ():
                names = set(Reader(each["metadata"]).read(_SUBSCRIPTION)["topics"])
            groups.changed |= not names <= groups.topics[group]
            groups.topics[group] |= names
            groups.consumers.setdefault(self._ours, Consumer()).groups.add(group)


def _known(key: int, version: int) -> Api | None:
    """None is a request that passes unread. One that could hide a point is refused."""
    if key in apis.REFUSED:
        raise WireError(apis.REFUSED[key])
    if not 0 <= key <= apis.LAST_KEY:
        raise WireError(f"the client sent a request of an unknown kind, with the API key {key}")
    api = apis.BY_KEY.get(key)
    if api and api.versions and version not in api.versions:
        raise WireError(
            f"the client sent version {version} of {api.name}, and only {api.versions[0]} to "
            f"{api.versions[-1]} are known. Let it ask the broker for its versions"
        )
    return api


def _partitions(fields: Fields) -> Iterator[tuple[Partition, Fields]]:
    for topic in fields["topics"]:
        yield from (((topic["name"], each["index"]), each) for each in topic["partitions"])


def _texts(records: list[Record]) -> tuple[str, ...]:
    values = Values()
    for text in (text for record in records for text in record.texts):
        values.add(text)
    return tuple(values.items)


def _frames(stream: Stream, data: bytes) -> Iterator[bytes]:
    stream.feed(data)
    while len(stream.data) >= 4:
        size = 4 + int.from_bytes(stream.data[:4])
        # No API key is so high. Nor is the first byte of text, or of TLS, that of a size.
        if stream.data[0] > 0x0F or (stream.sender == "client" and any(stream.data[4:5])):
            raise stream.unexpected(stream.data)
        if len(stream.data) < size:
            return
        stream.at = size
        yield stream.take()


@contextmanager
def _reading(stream: Stream) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, struct.error) as error:
        raise stream.garbage(f"a message is malformed: {error}") from None
