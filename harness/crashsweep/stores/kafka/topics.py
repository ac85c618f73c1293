"""A copy of each topic, as a `read_committed` consumer sees it, and the way back to one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from crashsweep.hosting.host import patiently
from crashsweep.stores.kafka import apis
from crashsweep.stores.kafka.client import TIMEOUT_MS, Client
from crashsweep.stores.kafka.codec import Fields
from crashsweep.stores.kafka.records import Batch, Record, batches

_FETCHED = 16 * 2**20
# The kind of resource, and the source of a setting that was given for it.
_TOPIC, _OF_THE_TOPIC = 2, 1


@dataclass(frozen=True)
class Log:
    """One partition."""

    batches: tuple[Batch, ...] = ()
    # The offset up to which it has been read, and whether an open transaction hides more.
    end: int = 0
    blocked: bool = False

    @property
    def records(self) -> Iterator[Record]:
        return (record for batch in self.batches for record in batch.records)

    @property
    def content(self) -> list[bytes]:
        return [batch.anonymous for batch in self.batches]


@dataclass(frozen=True)
class Topic:
    id: bytes
    logs: tuple[Log, ...]
    configs: Mapping[str, str] = field(default_factory=dict)


Topics = dict[str, Topic]


def read(client: Client, known: Topics) -> Topics:
    """Only what is new since `known` is fetched."""
    found = {}
    for each in _listed(client):
        name, old = each["name"], known.get(each["name"])
        if not old or old.id != each["id"]:
            old = Topic(each["id"], (), _configs(client, name))
        more = (Log(),) * (len(each["partitions"]) - len(old.logs))
        found[name] = replace(old, logs=(*old.logs, *more))
    while found and (further := _further(client, found)) != found:
        found = further
    return found


def restore(client: Client, present: Topics, wanted: Topics) -> Topics:
    """A log cannot be cut short, so one that has grown goes with its topic."""
    kept = {name: each for name, each in present.items() if _same(each, wanted.get(name))}
    delete(client, [name for name in present if name not in kept])
    for name, topic in wanted.items():
        if name not in kept:
            kept[name] = create(client, name, len(topic.logs), topic.configs)
            for index, log in enumerate(topic.logs):
                for batch in log.content:
                    produce(client, name, index, batch)
    return read(client, kept)


def create(client: Client, name: str, partitions: int, configs: Mapping[str, str]) -> Topic:
    asked = {"name": name, "partitions": partitions, "replicas": 1, "assignments": []}
    asked["configs"] = [{"name": key, "value": value} for key, value in configs.items()]
    made = client.call(apis.CREATE_TOPICS, topics=[asked], timeout=TIMEOUT_MS)["topics"][0]
    topic = Topic(made["id"], (Log(),) * partitions, configs)
    for _ in patiently("Kafka to lead a new topic"):
        if not apis.errors_in(_fetch(client, {name: topic})):
            break
    return topic


def delete(client: Client, names: list[str]) -> None:
    if names:
        client.call(apis.DELETE_TOPICS, names=names, timeout=TIMEOUT_MS)
        for _ in patiently("Kafka to delete a topic"):
            if not any(each["name"] in names for each in _listed(client)):
                break


def produce(client: Client, name: str, index: int, batch: bytes) -> Fields:
    topics = [{"name": name, "partitions": [{"index": index, "records": batch}]}]
    answer = client.call(apis.PRODUCE, acks=1, timeout=TIMEOUT_MS, topics=topics)
    return dict(answer["topics"][0]["partitions"][0])


def _same(one: Topic, other: Topic | None) -> bool:
    return other is not None and _outline(one) == _outline(other)


def _outline(topic: Topic) -> object:
    return topic.configs, [log.content for log in topic.logs]


def _listed(client: Client) -> list[Fields]:
    return [each for each in client.ask(apis.METADATA)["topics"] if not each["internal"]]


def _configs(client: Client, name: str) -> dict[str, str]:
    answer = client.call(apis.DESCRIBE_CONFIGS, resources=[{"kind": _TOPIC, "name": name}])
    every = answer["resources"][0]["configs"]
    return {each["name"]: each["value"] for each in every if each["source"] == _OF_THE_TOPIC}


def _fetch(client: Client, topics: Topics) -> Fields:
    where = {"epoch": -1, "last": -1, "start": -1, "most": _FETCHED}
    asked = [
        {
            "id": topic.id,
            "partitions": [
                {"index": index, "offset": log.end, **where} for index, log in enumerate(topic.logs)
            ],
        }
        for topic in topics.values()
    ]
    how = {"replica": -1, "most": _FETCHED, "isolation": 1, "epoch": -1, "rack": ""}
    return client.ask(apis.FETCH, topics=asked, forgotten=[], **how)


def _further(client: Client, topics: Topics) -> Topics:
    """A partition with an error has only just been made, and is read next time."""
    answers = _fetch(client, topics)["topics"]
    new = {(t["id"], p["index"]): p for t in answers for p in t["partitions"] if not p["error"]}
    return {
        name: replace(
            topic,
            logs=tuple(_grown(log, new.get((topic.id, at))) for at, log in enumerate(topic.logs)),
        )
        for name, topic in topics.items()
    }


def _grown(log: Log, answer: Fields | None) -> Log:
    if not answer:
        return log
    aborted = {(each["producer"], each["first"]) for each in answer["aborted"]}
    seen, end = list(log.batches), log.end
    for batch in batches(answer["records"]):
        # A producer's transaction is aborted from its first offset until its marker.
        undone = {each for each in aborted if each[0] == batch.producer and each[1] <= batch.first}
        if batch.control:
            aborted -= undone
        elif not (batch.transactional and undone):
            seen.append(batch)
        end = batch.end
    return Log(tuple(seen), end, answer["stable"] < answer["end"])
