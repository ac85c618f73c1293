"""The kinds of value that a target file has. Each says how it is read, and what its schema is."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from crashsweep.config.table import TOP_VALUES, Table

Read = Callable[[Table, str], Any]


@dataclass(frozen=True)
class Key:
    read: Read
    schema: Mapping[str, Any]
    # Of one that is required: what to say if it is not there.
    missing: str | None = None
    # It is not required beside this other key.
    unless: str | None = None

    def __call__(
        self, description: str, missing: str | None = None, unless: str | None = None, **schema: Any
    ) -> "Key":
        described = {**self.schema, "description": description, **schema}
        return replace(self, schema=described, missing=missing, unless=unless)


def _one_or_more(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "minItems": 1, "items": item}]}


TEXT = Key(Table.text, {"type": "string"})
TEXTS = Key(lambda table, key: tuple(table.texts(key)), _one_or_more(TEXT.schema))
SCALAR = Key(Table.scalar, {"type": ["string", "number", "boolean"]})
FLAG = Key(Table.flag, {"type": "boolean"})
JSON = Key(Table.plain, {})
COMMAND = Key(Table.command, {"type": ["string", "array"], "minItems": 1, "items": SCALAR.schema})


def duration(*, forever: bool = False, zero: bool = False) -> Key:
    read = partial(Table.duration, forever=forever, zero=zero)
    return Key(read, {"type": ["string", "number"], "minimum": 0, "examples": ["30s", "1h30m"]})


def integer(least: int, most: int) -> Key:
    read = partial(Table.integer, least=least, most=most)
    return Key(read, {"type": "integer", "minimum": least, "maximum": most})


def choice(valid: Collection[str], noun: str = "value") -> Key:
    return Key(
        lambda table, key: table.choose(key, table.text(key), valid, noun), {"enum": [*valid]}
    )


def choices(valid: Collection[str], noun: str) -> Key:
    def read(table: Table, key: str) -> tuple[str, ...]:
        return tuple(table.choose(key, word, valid, noun) for word in table.texts(key))

    return Key(read, _one_or_more({"enum": [*valid]}))


def read_keys(table: Table, keys: Mapping[str, Key]) -> dict[str, Any]:
    table.only(keys)
    for name, key in keys.items():
        if key.missing and name not in table:
            # TOML gives a top-level key to the table above it, if there is one.
            if not table.place and (holder := next(_holders(table, name), None)):
                raise holder.misplaced(name)
            if key.unless not in table.data:
                raise table.error(name, f"missing; {key.missing}")
    return {name: key.read(table, name) for name, key in keys.items() if name in table}


def object_schema(keys: Mapping[str, Key]) -> dict[str, Any]:
    required = [name for name, key in keys.items() if key.missing and not key.unless]
    properties = {name: key.schema for name, key in keys.items()}
    schema = {"type": "object", "additionalProperties": False, "properties": properties}
    for name, key in keys.items():
        if key.unless:
            schema["anyOf"] = [{"required": [name]}, {"required": [key.unless]}]
    return schema | ({"required": required} if required else {})


def record(**keys: Key) -> Key:
    """A table with these keys. It is read as a dict of those that it has."""
    return Key(lambda table, key: read_keys(table.table(key), keys), object_schema(keys))


def entries(**keys: Key) -> Key:
    """`[[KEY]]` tables, or one `[KEY]`. Each comes with its table, for later complaints."""

    def read(top: Table, key: str) -> list[tuple[Table, dict[str, Any]]]:
        if isinstance(value := top.data[key], dict):
            tables = [top.table(key)]
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
            tables = [Table(top.file, each, f"{key}[{n}]") for n, each in enumerate(value, 1)]
        else:
            raise top.wrong(key, f"[[{key}]] tables")
        return [(table, read_keys(table, keys)) for table in tables]

    return Key(read, _one_or_more(object_schema(keys)))


def named(value: Key, names: Callable[[Table], Iterator[str]] | None = None) -> Key:
    """A table whose keys are the user's own names. By default each names a table."""

    def read(parent: Table, key: str) -> dict[str, Any]:
        table = parent.table(key)
        return {name: value.read(table, name) for name in (names or Table.subtables)(table)}

    return Key(read, {"type": "object", "additionalProperties": value.schema})


def free_names(table: Table) -> Iterator[str]:
    """The keys of a table that would swallow a misplaced top-level key in silence."""
    for key, value in table.data.items():
        # A query or a sidecar may well be called `jobs`.
        own = key in ("jobs", "workers", "web") and isinstance(value, str | list | dict)
        if key in TOP_VALUES and not own:
            raise table.misplaced(key)
        if not key.strip():
            raise table.error(key, "the name is empty")
        yield key


def _holders(table: Table, key: str) -> Iterator[Table]:
    """The tables, at any depth, that have this key."""
    if key in table:
        yield table
    for name, value in table.data.items():
        if isinstance(value, dict):
            yield from _holders(table.table(name), key)
