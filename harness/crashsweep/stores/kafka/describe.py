"""What each of Kafka's operations is called."""

from crashsweep.analysis.baseline.masks import mask
from crashsweep.model.exchange import Command, Description, Reply
from crashsweep.stores.kafka import apis
from crashsweep.wire.dialect import MAX_TEXT, cut, data_of, shown_arguments


def describe(command: Command) -> Description:
    """A fetch is known by its verb alone, since it gains topics as they are assigned."""
    verb, *rest = command.text.split()
    text = cut(" ".join([command.text, *shown_arguments(command)[:3]]), MAX_TEXT)
    asks = verb in (apis.FETCH.name, apis.JOIN_GROUP.name)
    name = verb if asks else mask(" ".join([verb, *rest[:1]]))
    by_driver = verb in (apis.END_TXN.name, apis.JOIN_GROUP.name)
    said = Description(name, name, text, data_of(command), reads=verb == apis.FETCH.name)
    return said._replace(by_driver=by_driver, joins=verb == apis.JOIN_GROUP.name)


def named_by_reply(command: Command, reply: Reply) -> str | None:
    topics = reply.summary.partition(" of ")[2]
    return mask(f"{apis.FETCH.name} {topics}") if topics else None
