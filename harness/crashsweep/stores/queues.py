"""Looking into a broker: each queue is a table, and each message a row with a `body`."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from crashsweep.model.packing import unpacked
from crashsweep.model.target import Query, Rows
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored

LANGUAGE = "QUEUE [TEXT]"
Messages = list[dict[str, Any]]


def parse_query(store: str, text: str) -> Query:
    name, _ = parts(text)
    return Query(store, text, False, frozenset([name.lower()]), every_column=True)


def parts(text: str) -> tuple[str, str]:
    """A query's queue, and what a message must hold to be one of its rows."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("unbalanced quotes, or a backslash at the end") from None
    if len(words) not in (1, 2):
        raise ValueError("give a queue's name and, to pick messages, one word such as {job}")
    return words[0], "".join(words[1:])


def rows(messages: Messages, wanted: str) -> Rows:
    return [[message["body"]] for message in messages if wanted in _searchable(message)]


def traces(queues: Mapping[str, Messages], ids: Sequence[str]) -> list[tuple[str, str]]:
    texts = ((name, each, _searchable(each)) for name in queues for each in queues[name])
    return sorted(
        (name, json.dumps(each)) for name, each, text in texts if any(id_ in text for id_ in ids)
    )


def stored(messages: Messages, *, fleeting: bool = False) -> Stored:
    whole = len(messages) <= MAX_ROWS
    shown = messages if whole else [{"size": len(messages)}]
    return Stored(shown, fleeting=fleeting, whole=whole)


def _searchable(message: dict[str, Any]) -> str:
    return "\n".join(unpacked(str(value)) for value in message.values())
