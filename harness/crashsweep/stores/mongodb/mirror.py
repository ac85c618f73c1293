"""A copy of what the server holds, which its oplog keeps up to date, and the way back to one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument

from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.mongodb import documents
from crashsweep.stores.mongodb.client import Client
from crashsweep.stores.mongodb.documents import Document

_BUILT_IN = ("admin", "config", "local")
# A command may be 16 MB.
_BATCH_BYTES, _BATCH = 8 * 2**20, 1000
# A database, and a collection in it.
Name = tuple[str, str]


@dataclass(frozen=True)
class Collection:
    """It is never changed, so a snapshot shares it for as long as nothing is written."""

    options: Document
    indexes: list[Document]
    # In the server's order, each by its `_id`. Both are BSON.
    documents: Mapping[bytes, bytes]


Layout = dict[Name, Collection]


class Mirror:
    def __init__(self) -> None:
        self._layout: Layout = {}
        # The last entry of the oplog that it has seen.
        self._mark: bson.Timestamp | None = None

    def forget(self) -> None:
        self._mark = None

    def read(self, client: Client) -> Layout:
        latest = client.call("admin", {"ping": 1})["operationTime"]
        if latest == self._mark:
            return self._layout
        # With this read concern, no earlier write is still on its way.
        since = {"filter": {"ts": {"$gte": self._mark or latest, "$lte": latest}}}
        since["readConcern"] = {"afterClusterTime": latest}
        entries = list(client.cursor("local", {"find": "oplog.rs", **since}))
        if self._mark and entries and entries[0]["ts"] == self._mark:
            self._follow(client, entries[1:])
        else:
            self._layout = _survey(client, {})
        self._mark = latest
        return self._layout

    def restore(self, client: Client, wanted: Layout) -> None:
        present = self.read(client)
        for database, name in present.keys() - wanted.keys():
            client.call(database, {"drop": name})
        for (database, name), collection in wanted.items():
            if (old := present.get((database, name))) != collection:
                _put_back(client, (database, name), old, collection)
        self._layout = dict(wanted)
        self._mark = client.call("admin", {"ping": 1})["operationTime"]

    def _follow(self, client: Client, entries: Sequence[Mapping[str, Any]]) -> None:
        written: defaultdict[Name, dict[bytes, Any]] = defaultdict(dict)
        remade: set[Name] = set()
        for entry in _flat(entries):
            database, _, name = entry["ns"].partition(".")
            if entry["op"] == "c":
                # It names its collection first, and in a renaming with the database.
                named = (value for value in entry["o"].values() if isinstance(value, str))
                remade |= {(database, each.removeprefix(f"{database}.")) for each in (*named, "")}
            elif entry["op"] in ("i", "u", "d") and database not in _BUILT_IN:
                key = (entry.get("o2") or entry["o"])["_id"]
                written[database, name][_key(key)] = key
        # A time series is written under another name than it is read by.
        remade |= {(d, n.removeprefix("system.buckets.")) for d, n in written.keys() - self._layout}
        kept = {name: each for name, each in self._layout.items() if name not in remade}
        for name in written.keys() & kept.keys():
            kept[name] = _refreshed(client, name, kept[name], written[name])
        self._layout = _survey(client, kept) if remade else kept


def _flat(entries: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """A transaction, or a batch, is one entry that holds the others."""
    for entry in entries:
        inner = entry["o"].get("applyOps") if entry["op"] == "c" else None
        yield from [entry] if inner is None else _flat(inner)


def _survey(client: Client, known: Layout) -> Layout:
    layout = {}
    databases = client.call("admin", {"listDatabases": 1, "nameOnly": True})["databases"]
    for database in (each["name"] for each in databases if each["name"] not in _BUILT_IN):
        for listed in list(client.cursor(database, {"listCollections": 1})):
            if not listed["name"].startswith("system."):
                name = database, listed["name"]
                layout[name] = known.get(name) or _whole(client, name, listed)
    return layout


def _whole(client: Client, name: Name, listed: Mapping[str, Any]) -> Collection:
    options = documents.decode(listed["options"].raw)
    if listed["type"] == "view":
        return Collection(options, [], {})
    indexes = (
        documents.decode(bytes(each.raw))
        for each in client.cursor(name[0], {"listIndexes": name[1]})
    )
    own = [index for index in indexes if index["name"] != "_id_"]
    return Collection(options, own, _found(client, name, {}))


def _refreshed(client: Client, name: Name, old: Collection, keys: dict[bytes, Any]) -> Collection:
    if min(len(old.documents), len(old.documents) - len(keys)) <= MAX_ROWS:
        return replace(old, documents=_found(client, name, {}))
    new = dict(old.documents)
    for batch in _batches(keys):
        found = _found(client, name, {"_id": {"$in": [keys[key] for key in batch]}})
        for key in (key for key in batch if key not in found):
            new.pop(key, None)
        new |= found
    return replace(old, documents=new)


def _found(client: Client, name: Name, where: Document) -> dict[bytes, bytes]:
    found = client.cursor(name[0], {"find": name[1], "filter": where})
    return {_key(each.get("_id")): bytes(each.raw) for each in found}


def _put_back(client: Client, name: Name, old: Collection | None, new: Collection) -> None:
    """A small collection is written afresh, since a find with no sort gives its order."""
    database, collection = name
    missing = list(new.documents.values())
    if not old or (old.options, old.indexes) != (new.options, new.indexes):
        if old:
            client.call(database, {"drop": collection})
        client.call(database, {"create": collection, **new.options})
        if new.indexes:
            client.call(database, {"createIndexes": collection, "indexes": new.indexes})
    elif len(new.documents) <= MAX_ROWS:
        client.call(database, {"delete": collection, "deletes": [{"q": {}, "limit": 0}]})
    else:
        stale = (key for key, each in old.documents.items() if new.documents.get(key) != each)
        for batch in _batches(stale):
            deletes = [{"q": RawBSONDocument(key), "limit": 1} for key in batch]
            client.call(database, {"delete": collection, "deletes": deletes})
        missing = [each for key, each in new.documents.items() if old.documents.get(key) != each]
    for batch in _batches(missing):
        insert = {"insert": collection, "documents": list(map(RawBSONDocument, batch))}
        client.call(database, insert | {"bypassDocumentValidation": True})


def _key(value: object) -> bytes:
    return bson.encode({"_id": value})


def _batches(items: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for item in items:
        if batch and (size + len(item) > _BATCH_BYTES or len(batch) == _BATCH):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item)
    yield from [batch] if batch else ()
