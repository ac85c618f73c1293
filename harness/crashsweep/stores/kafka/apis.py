"""The requests that the relay reads or the harness sends, as the protocol guide lays them out."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crashsweep.stores.kafka import codec
from crashsweep.stores.kafka.codec import Fields, Reader


@dataclass(frozen=True)
class Api:
    name: str
    key: int
    # Those that a client may use, if the relay reads it. The newer ones name topics by their ids.
    versions: range | None
    flexible_from: int
    request: str
    response: str

    def ask(self, version: int, number: int, values: Mapping[str, Any]) -> bytes:
        head = struct.pack("!hhih", self.key, version, number, -1)
        return self._framed(head, self.request, version, values)

    def answer(self, version: int, number: int, values: Mapping[str, Any]) -> bytes:
        return self._framed(struct.pack("!i", number), self.response, version, values)

    def asked(self, version: int, frame: bytes) -> Fields:
        reader = Reader(frame, 12)
        reader.value("s")
        return self._read(reader, self.request, version)

    def with_byte(self, version: int, frame: bytes, field: str, byte: int) -> bytes:
        """The request with another value in that field, which is of one byte."""
        reader = Reader(frame, 12)
        reader.value("s")
        self._read(reader, self.request.partition(field)[0], version)
        return frame[: reader.at] + bytes([byte]) + frame[reader.at + 1 :]

    def answered(self, version: int, frame: bytes) -> Fields:
        return self._read(Reader(frame, 8), self.response, version)

    def _read(self, reader: Reader, description: str, version: int) -> Fields:
        reader.flexible = version >= self.flexible_from
        reader.tags()
        return reader.read(codec.fields_of(description, version))

    def _framed(self, head: bytes, fields: str, version: int, values: Mapping[str, Any]) -> bytes:
        flexible = version >= self.flexible_from
        body = codec.write(codec.fields_of(fields, version), values, flexible=flexible)
        return struct.pack("!i", len(head) + flexible + len(body)) + head + b"\0" * flexible + body


_COMMITTED = "topics[name:s partitions[index:i error:h]]"

PRODUCE = Api(
    "Produce", 0, range(3, 13), 9,
    "transaction:s acks:h timeout:i topics[name:s partitions[index:i records:y]]",
    """topics[name:s partitions[index:i error:h offset:q time:q start@5-:q
        refused@8-[index:i message:s] message@8-:s]] throttle:i""",
)  # fmt: skip
FETCH = Api(
    "Fetch", 1, range(4, 13), 12,
    """replica:i wait:i least:i most:i isolation:b session@7-:i epoch@7-:i
    topics[name@0-12:s id@13-:u
        partitions[index:i epoch@9-:i offset:q last@12-:i start@5-:q most:i]]
    forgotten@7-[name@0-12:s id@13-:u partitions[:i]] rack@11-:s""",
    """throttle:i error@7-:h session@7-:i topics[name@0-12:s id@13-:u partitions[index:i error:h
        end:q stable:q start@5-:q aborted[producer:q first:q] replica@11-:i records:y]]""",
)  # fmt: skip
LIST_OFFSETS = Api(
    "ListOffsets", 2, None, 6,
    "replica:i isolation@2-:b topics[name:s partitions[index:i epoch@4-:i time:q]]", "",
)  # fmt: skip
METADATA = Api(
    "Metadata", 3, None, 9,
    "topics[id@10-:u name:s] create@4-:b operations@8-:b",
    """throttle:i brokers[id:i host:s port:i rack:s] cluster:s controller:i
    topics[error:h name:s id:u internal:b partitions[error:h index:i leader:i epoch:i all[:i]
        synced[:i] offline[:i]] operations:i]""",
)  # fmt: skip
OFFSET_COMMIT = Api(
    "OffsetCommit", 8, range(2, 10), 8,
    """group:s generation:i member:s instance@7-:s retention@2-4:q
    topics[name:s partitions[index:i offset:q epoch@6-:i metadata:s]]""",
    f"throttle@3-:i {_COMMITTED}",
)  # fmt: skip
OFFSET_FETCH = Api(
    "OffsetFetch", 9, None, 6,
    "group:s topics[name:s partitions[:i]]",
    "throttle:i topics[name:s partitions[index:i offset:q epoch:i metadata:s error:h]] error:h",
)  # fmt: skip
FIND_COORDINATOR = Api("FindCoordinator", 10, None, 3, "key@0-3:s kind@1-:b", "throttle:i error:h")
JOIN_GROUP = Api(
    "JoinGroup", 11, range(10), 6,
    "group:s session:i rebalance@1-:i member:s instance@5-:s kind:s protocols[name:s metadata:y]",
    "throttle@2-:i error:h generation:i kind@7-:s protocol:s leader:s skip@9-:b member:s",
)  # fmt: skip
HEARTBEAT = Api("Heartbeat", 12, range(5), 4, "group:s generation:i member:s", "")
LEAVE_GROUP = Api(
    "LeaveGroup", 13, range(6), 4,
    "group:s member@0-2:s members@3-[member:s instance:s reason@5-:s]",
    "throttle@1-:i error:h members@3-[member:s instance:s error:h]",
)  # fmt: skip
DESCRIBE_GROUPS = Api(
    "DescribeGroups", 15, None, 5,
    "groups[:s] operations:b",
    """throttle:i groups[error:h group:s state:s kind:s protocol:s
        members[member:s instance:s client:s host:s metadata:y assignment:y] operations:i]""",
)  # fmt: skip
LIST_GROUPS = Api("ListGroups", 16, None, 3, "", "throttle:i error:h groups[group:s kind:s]")
API_VERSIONS = Api("ApiVersions", 18, None, 3, "", "error:h apis[key:h oldest:h newest:h]")
CREATE_TOPICS = Api(
    "CreateTopics", 19, None, 5,
    """topics[name:s partitions:i replicas:h assignments[index:i brokers[:i]]
        configs[name:s value:s]] timeout:i validate:b""",
    """throttle:i topics[name:s id:u error:h message:s partitions:i replicas:h
        configs[name:s value:s fixed:b source:b sensitive:b]]""",
)  # fmt: skip
DELETE_TOPICS = Api(
    "DeleteTopics", 20, None, 4, "names[:s] timeout:i", "throttle:i topics[name:s error:h]"
)
INIT_PRODUCER_ID = Api(
    "InitProducerId", 22, None, 2, "transaction:s timeout:i", "throttle:i error:h"
)
END_TXN = Api(
    "EndTxn", 26, range(6), 3,
    "transaction:s producer:q epoch:h commits:b",
    "throttle:i error:h producer@5-:q epoch@5-:h",
)  # fmt: skip
TXN_OFFSET_COMMIT = Api(
    "TxnOffsetCommit", 28, range(6), 3,
    """transaction:s group:s producer:q epoch:h generation@3-:i member@3-:s instance@3-:s
    topics[name:s partitions[index:i offset:q epoch@2-:i metadata:s]]""",
    f"throttle:i {_COMMITTED}",
)  # fmt: skip
DESCRIBE_CONFIGS = Api(
    "DescribeConfigs", 32, None, 4,
    "resources[kind:b name:s keys[:s]] synonyms:b",
    """throttle:i resources[error:h message:s kind:b name:s
        configs[name:s value:s fixed:b source:b sensitive:b synonyms[name:s value:s source:b]]]""",
)  # fmt: skip
DELETE_GROUPS = Api("DeleteGroups", 42, None, 2, "groups[:s]", "throttle:i groups[group:s error:h]")
DESCRIBE_CLUSTER = Api("DescribeCluster", 60, None, 0, "", "")
UNREGISTER_BROKER = Api("UnregisterBroker", 64, None, 0, "broker:i", "throttle:i error:h")
LIST_TRANSACTIONS = Api(
    "ListTransactions", 66, None, 0,
    "states[:s] producers[:q]",
    "throttle:i error:h unknown[:s] transactions[transaction:s producer:q state:s]",
)  # fmt: skip
GROUP_HEARTBEAT = Api(
    "ConsumerGroupHeartbeat", 68, range(2), 0,
    """group:s member:s epoch:i instance:s rack:s rebalance:i names[:s] pattern@1-:s assignor:s
    topics[id:u partitions[:i]]""",
    "throttle:i error:h message:s member:s",
)  # fmt: skip

BY_KEY = {api.key: api for api in list(globals().values()) if isinstance(api, Api)}
# The version of each that the harness itself sends. A description with no `versions` is of this.
OWN = {
    PRODUCE: 8, FETCH: 13, METADATA: 12, OFFSET_COMMIT: 7, OFFSET_FETCH: 5, FIND_COORDINATOR: 2,
    LEAVE_GROUP: 3, DESCRIBE_GROUPS: 4, LIST_GROUPS: 2, CREATE_TOPICS: 7, DELETE_TOPICS: 3,
    INIT_PRODUCER_ID: 1, DESCRIBE_CONFIGS: 2, DELETE_GROUPS: 1, UNREGISTER_BROKER: 0,
    LIST_TRANSACTIONS: 0, GROUP_HEARTBEAT: 1,
}  # fmt: skip
# In place of a time, for the offset at either end of a partition.
LATEST, EARLIEST = -1, -2
# The last that Kafka 4.4 has. A later one may carry records.
LAST_KEY = 94
_SHARING, _SASL = "share groups cannot be followed", "turn SASL off, as the broker has no accounts"
REFUSED = {
    17: _SASL,
    36: _SASL,
    76: _SHARING,
    78: _SHARING,
    79: _SHARING,
    88: "the group protocol `streams` cannot be followed; set group.protocol to classic",
}
ERRORS = {
    1: "OFFSET_OUT_OF_RANGE",
    3: "UNKNOWN_TOPIC_OR_PARTITION",
    5: "LEADER_NOT_AVAILABLE",
    6: "NOT_LEADER_OR_FOLLOWER",
    10: "MESSAGE_TOO_LARGE",
    14: "COORDINATOR_LOAD_IN_PROGRESS",
    15: "COORDINATOR_NOT_AVAILABLE",
    16: "NOT_COORDINATOR",
    19: "NOT_ENOUGH_REPLICAS",
    22: "ILLEGAL_GENERATION",
    25: "UNKNOWN_MEMBER_ID",
    27: "REBALANCE_IN_PROGRESS",
    47: "INVALID_PRODUCER_EPOCH",
    48: "INVALID_TXN_STATE",
    51: "CONCURRENT_TRANSACTIONS",
    70: "FETCH_SESSION_ID_NOT_FOUND",
    90: "PRODUCER_FENCED",
    113: "STALE_MEMBER_EPOCH",
}
# In the text of an offset commit that a member of a group makes.
AS_A_MEMBER = "as a member of"
CODES = {name: code for code, name in ERRORS.items()}
# A topic, a coordinator or the last transaction is not ready yet, and each client asks again.
NOT_YET = frozenset({3, 5, 6, 14, 15, 16, 51})


def errors_in(answer: Any) -> list[int]:
    """Each code in it, at any depth."""
    if isinstance(answer, list):
        return [code for item in answer for code in errors_in(item)]
    if not isinstance(answer, dict):
        return []
    return [*filter(None, [answer.get("error")]), *errors_in(list(answer.values()))]


def spell(code: int) -> str:
    return ERRORS.get(code, f"error {code}")
