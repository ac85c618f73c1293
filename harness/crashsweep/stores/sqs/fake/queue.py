"""One queue, by the rules in Amazon's developer guide. Times are Unix seconds.

Where SQS is known to depart from its guide, so does this.
"""

import base64
import hashlib
import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from crashsweep.stores.sqs.fake.errors import Refusal, invalid, required, within

Given = dict[str, Any]
LONGEST_VISIBILITY, DEDUPLICATION, LARGEST = 43_200, 300, 2**20
# The least, the most and the default.
RANGES = {
    "DelaySeconds": (0, 900, 0),
    "MaximumMessageSize": (1024, LARGEST, LARGEST),
    "MessageRetentionPeriod": (60, 1_209_600, 345_600),
    "ReceiveMessageWaitTimeSeconds": (0, 20, 0),
    "VisibilityTimeout": (0, LONGEST_VISIBILITY, 30),
}
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_IDS = ("MessageGroupId", "MessageDeduplicationId")
_ID = re.compile("[!-~]{1,128}")
_ATTRIBUTE_NAME = re.compile(r"(?i:(?!aws\.|amazon\.))(?=.{1,256}$)[\w-]+(\.[\w-]+)*")
_ATTRIBUTE_TYPE = re.compile(r"(?=.{1,256}$)(String|Number|Binary).*")


@dataclass(eq=False)
class Message:
    id: str
    body: str
    attributes: Given
    # Those that SQS reports beside the counts and times, such as MessageGroupId.
    system: dict[str, str]
    sent: float
    visible: float
    receives: int = 0
    first_received: float = 0
    last_received: float = 0
    # The handle of its last receipt.
    handle: str = ""

    def in_flight(self, now: float) -> bool:
        return bool(self.handle) and self.visible > now


@dataclass
class Queue:
    name: str
    attributes: dict[str, str]
    created: float
    tags: dict[str, str] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    # By deduplication id: when it was first sent, and the answer that it got.
    sends: dict[str, tuple[float, Given]] = field(default_factory=dict)
    # By ReceiveRequestAttemptId: when, and the handles that it gave.
    attempts: dict[str, tuple[float, list[str]]] = field(default_factory=dict)
    sequence: int = 10**19
    purged: float = 0

    @property
    def is_fifo(self) -> bool:
        return self.name.endswith(".fifo")

    def setting(self, name: str) -> int:
        return int(self.attributes.get(name, RANGES[name][2]))

    def redrive(self) -> tuple[str, int] | None:
        """The queue for dead letters, and how many receipts a message gets before it goes there."""
        if not (policy := json.loads(self.attributes.get("RedrivePolicy") or "null")):
            return None
        return policy["deadLetterTargetArn"].rpartition(":")[2], int(policy["maxReceiveCount"])

    def expire(self, now: float) -> None:
        oldest = now - self.setting("MessageRetentionPeriod")
        self.messages = [message for message in self.messages if message.sent > oldest]

    def send(self, given: Given, now: float) -> Given:
        body, attributes = required(given, "MessageBody"), given.get("MessageAttributes") or {}
        if _NOT_XML.search(body):
            raise Refusal("InvalidMessageContents", "The message has a character that XML lacks.")
        _check_attributes(attributes)
        if size_of(given) > (largest := self.setting("MaximumMessageSize")):
            raise invalid(f"The message must be shorter than {largest} bytes.")
        delay = within(
            given.get("DelaySeconds", self.setting("DelaySeconds")), "DelaySeconds", 0, 900
        )
        answer = {"MessageId": str(uuid.uuid4()), **checksums(body, attributes)}
        answer["MD5OfMessageBody"] = answer.pop("MD5OfBody")
        system = {k: v for k, v in given.items() if k in _IDS}
        for name in (name for name in system if not _ID.fullmatch(system[name])):
            raise invalid(f"{name} has 1 to 128 letters, digits and marks of punctuation.")
        if traced := given.get("MessageSystemAttributes"):
            answer["MD5OfMessageSystemAttributes"] = _md5_of_attributes(traced)
            system |= {name: value.get("StringValue", "") for name, value in traced.items()}
        if self.is_fifo:
            delay, key = self.setting("DelaySeconds"), self._deduplication(given, system)
            if key in self.sends and now < self.sends[key][0] + DEDUPLICATION:
                return answer | self.sends[key][1]
            self.sequence += 1
            system["SequenceNumber"] = answer["SequenceNumber"] = str(self.sequence)
            self.sends[key] = now, {name: answer[name] for name in ("MessageId", "SequenceNumber")}
        elif "MessageDeduplicationId" in system:
            raise invalid("MessageDeduplicationId is for FIFO queues only.")
        self.messages.append(
            Message(answer["MessageId"], body, attributes, system, now, now + delay)
        )
        return answer

    def available(self, now: float) -> list[Message]:
        """A FIFO queue offers group after group, each as far as its first hidden message."""
        if not self.is_fifo:
            return [message for message in self.messages if message.visible <= now]
        groups: dict[str, list[Message]] = {}
        for message in self.messages:
            groups.setdefault(message.system["MessageGroupId"], []).append(message)
        # A group that has had a turn goes to the back.
        turns = sorted(groups.values(), key=lambda group: group[0].last_received)
        return [each for group in turns for each in takewhile(lambda m: m.visible <= now, group)]

    def hand_out(self, message: Message, timeout: int, now: float) -> None:
        """Its id is in the handle, so that a later request can be seen to be about it."""
        message.receives += 1
        message.first_received, message.last_received = message.first_received or now, now
        message.visible = now + timeout
        message.handle = base64.b64encode(f"{message.id} {uuid.uuid4().int}".encode()).decode()

    def delete(self, given: Given, now: float) -> Message | None:
        """An old handle is accepted by a standard queue, and deletes nothing."""
        message, alike = self._by_handle(given)
        if self.is_fifo and alike and not (message and message.in_flight(now)):
            raise invalid("The receipt handle has expired.")
        if message:
            self.messages.remove(message)
        return message

    def change_visibility(self, given: Given, now: float) -> None:
        """On a standard queue, success is no proof that the caller still has the message."""
        message, alike = self._by_handle(given)
        timeout = within(given.get("VisibilityTimeout"), "VisibilityTimeout", 0, LONGEST_VISIBILITY)
        if not (message or self.is_fifo):
            message = max(alike, key=lambda each: each.last_received, default=None)
        if not message:
            raise invalid("The message does not exist, or has been received again.")
        if not message.in_flight(now):
            if self.is_fifo:
                raise Refusal("MessageNotInflight", "The message is not in flight.")
            return
        if now + timeout > message.last_received + LONGEST_VISIBILITY:
            raise invalid(f"A receipt lasts {LONGEST_VISIBILITY} seconds at most.")
        message.visible = now + timeout

    def require_ids(self, given: Given) -> None:
        if self.is_fifo and "MessageGroupId" not in given:
            raise invalid("The request must contain the parameter MessageGroupId.")
        by_content = self.attributes.get("ContentBasedDeduplication") == "true"
        if self.is_fifo and not (by_content or "MessageDeduplicationId" in given):
            raise invalid("Give a MessageDeduplicationId, or enable ContentBasedDeduplication.")

    def _by_handle(self, given: Given) -> tuple[Message | None, list[Message]]:
        """The message if that is its last handle, and each copy of it that is here."""
        handle = required(given, "ReceiptHandle")
        with suppress(ValueError):
            number = str(uuid.UUID(base64.b64decode(handle).decode().partition(" ")[0]))
            alike = [message for message in self.messages if message.id == number]
            return next((each for each in alike if each.handle == handle), None), alike
        raise Refusal("ReceiptHandleIsInvalid", "The receipt handle is not valid.")

    def _deduplication(self, given: Given, system: dict[str, str]) -> str:
        group = required(given, "MessageGroupId")
        if int(given.get("DelaySeconds") or 0):
            raise invalid("A message of a FIFO queue can have no delay of its own.")
        if self.attributes.get("ContentBasedDeduplication") == "true":
            digest = hashlib.sha256(given["MessageBody"].encode()).hexdigest()
            system.setdefault("MessageDeduplicationId", digest)
        self.require_ids(given)
        by_group = self.attributes.get("DeduplicationScope") == "messageGroup"
        return json.dumps([group if by_group else "", system["MessageDeduplicationId"]])


def checksums(body: str, attributes: Given) -> dict[str, str]:
    """SDKs check these."""
    found = {"MD5OfBody": _md5(body.encode())}
    if attributes:
        found["MD5OfMessageAttributes"] = _md5_of_attributes(attributes)
    return found


def size_of(given: Given) -> int:
    attributes = (given.get("MessageAttributes") or {}).items()
    size = sum(len(part) for attribute in attributes for part in _parts(*attribute))
    return size + len(str(given.get("MessageBody", "")).encode(errors="replace"))


def _check_attributes(attributes: Given) -> None:
    if len(attributes) > 10:
        raise invalid("A message can have 10 attributes at most.")
    for name, attribute in attributes.items():
        if not _ATTRIBUTE_NAME.fullmatch(name):
            raise invalid(f"A message attribute cannot be named {name}.")
        typed = _ATTRIBUTE_TYPE.fullmatch(attribute.get("DataType", ""))
        if not (typed and _parts(name, attribute)[2]):
            raise invalid(f"The message attribute {name} needs a value and a type.")
        if _NOT_XML.search(attribute.get("StringValue") or ""):
            raise invalid(f"The message attribute {name} has a character that XML lacks.")


def _parts(name: str, attribute: Given) -> tuple[bytes, bytes, bytes]:
    """Its name, its type and its value."""
    kind = attribute.get("DataType", "")
    if kind.startswith("Binary"):
        value = base64.b64decode(attribute.get("BinaryValue") or "")
    else:
        value = (attribute.get("StringValue") or "").encode(errors="replace")
    return name.encode(), kind.encode(), value


def _md5_of_attributes(attributes: Given) -> str:
    encoded = b""
    for parts in (_parts(name, attributes[name]) for name in sorted(attributes)):
        name, kind, value = (len(part).to_bytes(4) + part for part in parts)
        encoded += name + kind + bytes([1 + parts[1].startswith(b"Binary")]) + value
    return _md5(encoded)


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
