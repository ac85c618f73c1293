"""The actions of SQS. Each method that begins with a capital is one, under its own name."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase

from crashsweep.stores.sqs.fake import queue as rules
from crashsweep.stores.sqs.fake.errors import Refusal, invalid, required, within
from crashsweep.stores.sqs.fake.queue import RANGES, Given, Message, Queue

ACCOUNT = "000000000000"
# How long a deleted queue's name is taken, and a purge lasts.
_AFTERMATH = 60
_OF_FIFO = ("FifoQueue", "ContentBasedDeduplication", "DeduplicationScope", "FifoThroughputLimit")
_OTHERS = re.compile(r"Policy|Redrive(Allow)?Policy|Kms\w+|SqsManagedSseEnabled")


class Account:
    def __init__(self) -> None:
        self.queues: dict[str, Queue] = {}
        self.deleted: dict[str, float] = {}
        # What was last received or deleted.
        self.latest: list[tuple[Queue, Message]] = []
        self.polled = False
        # As the present request has them.
        self.origin, self.region = "", ""

    def queue(self, given: Given) -> Queue:
        return self._named(required(given, "QueueUrl").rstrip("/").rpartition("/")[2])

    def CreateQueue(self, given: Given) -> Given:
        name, attributes = required(given, "QueueName"), given.get("Attributes") or {}
        fifo = str(attributes.get("FifoQueue")).lower() == "true"
        if len(name) > 80 or not re.fullmatch(r"[\w-]+" + r"\.fifo" * fifo, name, re.ASCII):
            raise invalid("A name has up to 80 letters, digits, - and _, and .fifo if it is FIFO.")
        if time.time() < self.deleted.get(name, 0) + _AFTERMATH:
            raise Refusal("QueueDeletedRecently", "Wait 60 seconds after deleting a queue.")
        new = Queue(name, {}, time.time(), given.get("tags") or {})
        self._configure(new, attributes)
        old = self._attributes(self.queues.setdefault(name, new))
        if any(old.get(key) != value for key, value in new.attributes.items()):
            raise Refusal("QueueNameExists", "A queue of that name has other attributes.")
        return {"QueueUrl": self._url(name)}

    def GetQueueUrl(self, given: Given) -> Given:
        return {"QueueUrl": self._url(self._named(required(given, "QueueName")).name)}

    def ListQueues(self, given: Given) -> Given:
        names = sorted(n for n in self.queues if n.startswith(given.get("QueueNamePrefix") or ""))
        names = [name for name in names if name > given.get("NextToken", "")]
        page = names[: within(given.get("MaxResults", 1000), "MaxResults", 1, 1000)]
        more = {"NextToken": page[-1]} if page != names and "MaxResults" in given else {}
        return {"QueueUrls": list(map(self._url, page)), **more} if page else {}

    def ListDeadLetterSourceQueues(self, given: Given) -> Given:
        name = self.queue(given).name
        sources = (q for q in self.queues.values() if (q.redrive() or [None])[0] == name)
        return {"queueUrls": [self._url(queue.name) for queue in sources]}

    def DeleteQueue(self, given: Given) -> Given:
        self.deleted[self.queues.pop(self.queue(given).name).name] = time.time()
        return {}

    def PurgeQueue(self, given: Given) -> Given:
        if time.time() < (queue := self.queue(given)).purged + _AFTERMATH:
            raise Refusal("PurgeQueueInProgress", "A queue can be purged once in 60 seconds.")
        queue.messages, queue.sends, queue.purged = [], {}, time.time()
        return {}

    def GetQueueAttributes(self, given: Given) -> Given:
        every, wanted = self._attributes(self.queue(given)), given.get("AttributeNames") or []
        for name in set(wanted) - {"All", *every, *_OF_FIFO}:
            if not _OTHERS.fullmatch(name):
                raise Refusal("InvalidAttributeName", f"There is no attribute {name}.")
        chosen = {name: every[name] for name in every if {name, "All"} & set(wanted)}
        return {"Attributes": chosen} if chosen else {}

    def SetQueueAttributes(self, given: Given) -> Given:
        self._configure(self.queue(given), given.get("Attributes") or {})
        return {}

    def AddPermission(self, given: Given) -> Given:
        """The policy is kept, and never enforced."""
        queue, label = self.queue(given), required(given, "Label")
        if any(each.get("Sid") == label for each in _statements(queue)):
            raise invalid(f"There is a permission {label} already.")
        users = [f"arn:aws:iam::{number}:root" for number in given["AWSAccountIds"]]
        # The Query protocol has the second spelling.
        actions = [f"SQS:{name}" for name in given.get("Actions") or given["ActionNames"]]
        statement = {
            "Sid": label,
            "Effect": "Allow",
            "Principal": {"AWS": users if users[1:] else users[0]},
            "Action": actions if actions[1:] else actions[0],
            "Resource": self._arn(queue.name),
        }
        return self._permit(queue, [*_statements(queue), statement])

    def RemovePermission(self, given: Given) -> Given:
        queue, label = self.queue(given), required(given, "Label")
        others = [each for each in _statements(queue) if each.get("Sid") != label]
        if others == _statements(queue):
            raise invalid(f"There is no permission {label}.")
        return self._permit(queue, others)

    def TagQueue(self, given: Given) -> Given:
        self.queue(given).tags |= given.get("Tags") or {}
        return {}

    def UntagQueue(self, given: Given) -> Given:
        for key in given.get("TagKeys") or ():
            self.queue(given).tags.pop(key, None)
        return {}

    def ListQueueTags(self, given: Given) -> Given:
        return {"Tags": tags} if (tags := self.queue(given).tags) else {}

    def SendMessage(self, given: Given) -> Given:
        return self.queue(given).send(given, time.time())

    def SendMessageBatch(self, given: Given) -> Given:
        if sum(map(rules.size_of, entries := _entries(given))) > rules.LARGEST:
            raise Refusal("BatchRequestTooLong", f"A batch can have {rules.LARGEST} bytes at most.")
        for entry in entries:
            self.queue(given).require_ids(entry)
        return self._batch(self.SendMessage, given)

    def ReceiveMessage(self, given: Given) -> Given:
        """What is there now. Its caller does the waiting."""
        queue, now, self.polled = self.queue(given), time.time(), True
        most = within(given.get("MaxNumberOfMessages", 1), "MaxNumberOfMessages", 1, 10)
        timeout = given.get("VisibilityTimeout", queue.setting("VisibilityTimeout"))
        timeout = within(timeout, "VisibilityTimeout", 0, rules.LONGEST_VISIBILITY)
        attempt = given.get("ReceiveRequestAttemptId") if queue.is_fifo else None
        then, handles = queue.attempts.get(attempt or "", (0, []))
        taken = [m for m in queue.messages if m.handle in handles and m.in_flight(now)]
        if taken and len(taken) == len(handles) and now < then + rules.DEDUPLICATION:
            for message in taken:
                message.visible = now + timeout
        else:
            taken = self._take(queue, most, timeout, now)
            if attempt and taken:
                queue.attempts[attempt] = now, [message.handle for message in taken]
        if not taken:
            return {}
        self.latest = [(queue, message) for message in taken]
        return {"Messages": [_shown(message, given) for message in taken]}

    def DeleteMessage(self, given: Given) -> Given:
        if message := (queue := self.queue(given)).delete(given, time.time()):
            self.latest = [(queue, message)]
        return {}

    def DeleteMessageBatch(self, given: Given) -> Given:
        queue = self.queue(given)
        before, answer = [*queue.messages], self._batch(self.DeleteMessage, given)
        self.latest = [
            (queue, each) for each in before if each not in queue.messages
        ] or self.latest
        return answer

    def ChangeMessageVisibility(self, given: Given) -> Given:
        self.queue(given).change_visibility(given, time.time())
        return {}

    def ChangeMessageVisibilityBatch(self, given: Given) -> Given:
        return self._batch(self.ChangeMessageVisibility, given)

    def StartMessageMoveTask(self, given: Given) -> Given:
        """It is over at once."""
        source, now = self._named(required(given, "SourceArn").rpartition(":")[2]), time.time()
        for message in source.available(now):
            arn = given.get("DestinationArn") or message.system.get("DeadLetterQueueSourceArn", "")
            self._named(arn.rpartition(":")[2]).messages.append(
                replace(message, sent=now, receives=0, first_received=0, handle="")
            )
            source.messages.remove(message)
        return {"TaskHandle": f"moved-{source.name}"}

    def _permit(self, queue: Queue, statements: list[Given]) -> Given:
        head = {"Version": "2008-10-17", "Id": f"{self._arn(queue.name)}/SQSDefaultPolicy"}
        policy = json.dumps({**head, "Statement": statements}) if statements else ""
        self._configure(queue, {"Policy": policy})
        return {}

    def _take(self, queue: Queue, most: int, timeout: int, now: float) -> list[Message]:
        taken, (dead, limit) = list[Message](), queue.redrive() or ("", 0)
        for message in queue.available(now):
            if len(taken) == most:
                break
            if dead in self.queues and message.receives >= limit:
                queue.messages.remove(message)
                system = message.system | {"DeadLetterQueueSourceArn": self._arn(queue.name)}
                sent = now if queue.is_fifo else message.sent
                self.queues[dead].messages.append(
                    replace(message, system=system, sent=sent, handle="")
                )
            else:
                queue.hand_out(message, timeout, now)
                taken.append(message)
        return taken

    def _batch(self, one: Callable[[Given], Given], given: Given) -> Given:
        self.queue(given)
        good, failed = [], []
        for entry in _entries(given):
            try:
                good.append({"Id": entry["Id"], **one(entry | {"QueueUrl": given["QueueUrl"]})})
            except Refusal as why:
                blame = {"SenderFault": True, "Code": why.code, "Message": str(why)}
                failed.append({"Id": entry["Id"], **blame})
        return {name: each for name, each in (("Successful", good), ("Failed", failed)) if each}

    def _named(self, name: str) -> Queue:
        if name not in self.queues:
            raise Refusal("QueueDoesNotExist", f"The queue {name} does not exist.")
        self.queues[name].expire(time.time())
        return self.queues[name]

    def _configure(self, queue: Queue, given: Given) -> None:
        wanted = {name: str(value) for name, value in given.items()}
        for name, value in wanted.items():
            if name in RANGES:
                wanted[name] = str(within(value, name, *RANGES[name][:2], "InvalidAttributeValue"))
            elif name in _OF_FIFO and queue.is_fifo:
                wanted[name] = value.lower() if value in ("True", "False") else value
            elif not _OTHERS.fullmatch(name):
                raise Refusal("InvalidAttributeName", f"This queue has no attribute {name}.")
        try:
            dead, limit = replace(queue, attributes=wanted).redrive() or ("", 1)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise invalid("RedrivePolicy needs deadLetterTargetArn and maxReceiveCount.") from None
        if dead and (dead not in self.queues or self.queues[dead].is_fifo != queue.is_fifo):
            raise invalid(f"There is no queue {dead} of the same type, for dead letters.")
        within(limit, "maxReceiveCount", 1, 1000)
        queue.attributes |= wanted

    def _attributes(self, queue: Queue) -> dict[str, str]:
        now = time.time()
        hidden = [message for message in queue.messages if message.visible > now]
        flying = sum(message.in_flight(now) for message in hidden)
        found = {
            **{name: default for name, (_, _, default) in RANGES.items()},
            **({"ContentBasedDeduplication": "false"} if queue.is_fifo else {}),
            "QueueArn": self._arn(queue.name),
            "ApproximateNumberOfMessages": len(queue.messages) - len(hidden),
            "ApproximateNumberOfMessagesNotVisible": flying,
            "ApproximateNumberOfMessagesDelayed": len(hidden) - flying,
            "CreatedTimestamp": int(queue.created),
            "LastModifiedTimestamp": int(queue.created),
            **queue.attributes,
        }
        return {name: str(value) for name, value in found.items() if value != ""}

    def _url(self, name: str) -> str:
        """Each process has its own address for the fake."""
        return f"{self.origin}/{ACCOUNT}/{name}"

    def _arn(self, name: str) -> str:
        return f"arn:aws:sqs:{self.region}:{ACCOUNT}:{name}"


def _statements(queue: Queue) -> list[Given]:
    found = json.loads(queue.attributes.get("Policy") or "{}").get("Statement", [])
    return found if isinstance(found, list) else [found]


def _entries(given: Given) -> list[Given]:
    entries: list[Given] = given.get("Entries") or []
    ids = [str(entry.get("Id", "")) for entry in entries]
    if not entries:
        raise Refusal("EmptyBatchRequest", "The batch has no entry.")
    if len(entries) > 10:
        raise Refusal("TooManyEntriesInBatchRequest", "A batch can have 10 entries at most.")
    if not all(re.fullmatch(r"[\w-]{1,80}", id_, re.ASCII) for id_ in ids):
        raise Refusal("InvalidBatchEntryId", "An id has up to 80 letters, digits, - and _.")
    if len(set(ids)) < len(ids):
        raise Refusal("BatchEntryIdsNotDistinct", "Two entries have the same id.")
    return entries


def _shown(message: Message, given: Given) -> Given:
    def chosen(every: Given, *keys: str) -> Given:
        globs = [glob for key in keys for glob in given.get(key) or ()]
        globs = ["*" if glob in ("All", ".*") else glob for glob in globs]
        return {k: v for k, v in every.items() if any(fnmatchcase(k, glob) for glob in globs)}

    system = message.system | {
        "SenderId": ACCOUNT,
        "SentTimestamp": str(int(message.sent * 1000)),
        "ApproximateReceiveCount": str(message.receives),
        "ApproximateFirstReceiveTimestamp": str(int(message.first_received * 1000)),
    }
    attributes = chosen(message.attributes, "MessageAttributeNames")
    shown = {
        "MessageId": message.id,
        "ReceiptHandle": message.handle,
        **rules.checksums(message.body, attributes),
        "Body": message.body,
        "Attributes": chosen(system, "AttributeNames", "MessageSystemAttributeNames"),
        "MessageAttributes": attributes,
    }
    return {name: value for name, value in shown.items() if value}
