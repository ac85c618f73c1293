"""A user's query: a `find`, as the shell spells it."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

LANGUAGE = "COLLECTION.find(FILTER, FIELDS)"
_EXAMPLE = "orders.find({_id: {job}}, {status: 1})"
_FIND = re.compile(
    r"\s*(?:db\.)?(?:getSiblingDB\(.([\w-]+).\)\.)?([\w.-]+)\.find\((.*?)\)"
    r"(?:\s*\.sort\((.*)\))?[\s;]*",
    re.DOTALL,
)
# A string in either quotes, a typed value, or a key without quotes.
_LOOSE = re.compile(
    r"""("(?:[^"\\]|\\.)*")|'((?:[^'\\]|\\.)*)'"""
    r"""|(ObjectId|UUID|ISODate)\(\s*["']([^"']*)["']\s*\)|([$\w][$\w.]*)(?=\s*:)"""
)
_TYPES = {"ObjectId": "$oid", "UUID": "$uuid", "ISODate": "$date"}


@dataclass(frozen=True)
class Find:
    """Its documents are in Extended JSON."""

    database: str | None
    collection: str
    filter: dict[str, Any]
    projection: dict[str, Any]
    sort: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _FIND.fullmatch(text)):
            raise ValueError(f"write a find, such as {_EXAMPLE}")
        given, sort = _documents(found[3], 2), _documents(found[4] or "", 1)
        return cls(found[1], found[2], *given, *sort)

    @property
    def columns(self) -> list[str]:
        return [name for name, wanted in self.projection.items() if wanted]


def _documents(text: str, most: int) -> list[dict[str, Any]]:
    try:
        given = json.loads(f"[{_LOOSE.sub(_strict, text)}]")
    except ValueError as error:
        raise ValueError(f"cannot read {text!r}; write a find like {_EXAMPLE}") from error
    if len(given) > most or not all(isinstance(each, dict) for each in given):
        raise ValueError(f"a find takes a filter and the fields to give, as in {_EXAMPLE}")
    return [*given, *({} for _ in range(most - len(given)))]


def _strict(found: re.Match[str]) -> str:
    double, single, kind, typed, key = found.groups()
    if kind:
        return json.dumps({_TYPES[kind]: typed})
    return double or json.dumps(key or single.replace("\\'", "'"))
