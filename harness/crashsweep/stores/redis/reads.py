"""Looking into Redis without changing it."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import redis

from crashsweep.model.errors import UsageError
from crashsweep.model.packing import MAGIC, MAGIC_IN_BASE64, in_base64, inflated, unpacked
from crashsweep.model.target import Rows
from crashsweep.stores.redis import client as redis_client
from crashsweep.stores.redis.client import Client
from crashsweep.stores.values import plain, text_of

_UNORDERED = {"HGETALL", "HKEYS", "HVALS", "KEYS", "SDIFF", "SINTER", "SMEMBERS", "SUNION"}
_SHORT = 64
_PACKED = [
    *(b"^" + magic.replace(b"^", b"%^") for magic in MAGIC),
    *(f"%f[%w]{magic}{'[%w+/_-]' * 12}".encode() for magic in MAGIC_IN_BASE64),
]

# Runs in the server, so that it sees one moment and sends only what matches.
# ARGV is the databases, a number, the ids, and that number of patterns for compressed data.
# It returns {database, key, type, entries} for each match.
_SEARCH = """
local last = #ARGV - ARGV[2]

local function names(text)
  for i = 3, last do
    if string.find(text, ARGV[i], 1, true) then return true end
  end
  return false
end

local function holds(text)
  for i = last + 1, #ARGV do
    if string.find(text, ARGV[i]) then return true end
  end
  return names(text)
end

local function any(items, first, step)
  for i = first, #items, step do
    if holds(items[i]) then return true end
  end
  return false
end

local function members(items, all)
  local kept = {}
  for _, item in ipairs(items) do
    if all or holds(item) then kept[#kept + 1] = item end
  end
  return kept
end

local read = {}
function read.string(key, all) return members({redis.call('GET', key)}, all) end
function read.list(key, all) return members(redis.call('LRANGE', key, 0, -1), all) end
function read.set(key, all) return members(redis.call('SMEMBERS', key), all) end
function read.zset(key, all) return members(redis.call('ZRANGE', key, 0, -1), all) end

function read.hash(key, all)
  local fields, kept = redis.call('HGETALL', key), {}
  if all or any(fields, 2, 2) then return {fields} end
  for i = 1, #fields, 2 do
    if holds(fields[i]) then kept[#kept + 1] = {fields[i], fields[i + 1]} end
  end
  return kept
end

function read.stream(key, all)
  local groups, kept = redis.call('XINFO', 'GROUPS', key), {}
  for _, entry in ipairs(redis.call('XRANGE', key, '-', '+')) do
    local id, fields, states = entry[1], entry[2], {}
    if all or holds(id) or any(fields, 1, 1) then
      for _, group in ipairs(groups) do
        local pending = redis.call('XPENDING', key, group[2], id, id, 1)
        states[#states + 1] = {group[2], group[8], #pending}
      end
      kept[#kept + 1] = {id, fields, states}
    end
  end
  return kept
end

local found = {}
for database in string.gmatch(ARGV[1], '%d+') do
  redis.call('SELECT', database)
  for _, key in ipairs(redis.call('KEYS', '*')) do
    local kind, named = redis.call('TYPE', key).ok, names(key)
    local entries = read[kind] and read[kind](key, named) or {}
    if named or #entries > 0 then found[#found + 1] = {database, key, kind, entries} end
  end
end
return found
"""


def query(client: Client, text: str) -> Rows:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"the Redis command {text!r} cannot be read: {error}") from error
    if not words or not _reads_only(client, words):
        raise UsageError(f"{text!r} is not a read-only Redis command, such as GET or HGETALL")
    try:
        reply = plain(client.call(*words))
    except redis.ResponseError as error:
        raise UsageError(f"the Redis command {text!r} failed: {error}") from error
    except redis.TimeoutError as error:
        with contextlib.suppress(redis.ResponseError):
            client.call("FUNCTION" if words[0].upper() == "FCALL_RO" else "SCRIPT", "KILL")
        raise UsageError(
            f"the Redis command {text!r} took over {redis_client.REPLY_SECONDS:g} s"
        ) from error

    if not isinstance(reply, list):
        return [] if reply is None else [[reply]]
    name = words[0].upper()
    if name == "HGETALL" or (name.startswith("Z") and words[-1].upper() == "WITHSCORES"):
        reply = [reply[at : at + 2] for at in range(0, len(reply), 2)]
    rows = [item if isinstance(item, list) else [item] for item in reply]
    return sorted(rows) if name in _UNORDERED else rows


def _reads_only(client: Client, words: Sequence[str]) -> bool:
    # Since Redis 7, a command such as XINFO has its flags on its subcommands.
    described = client.call("COMMAND", "INFO", words[0], "|".join(words[:2]))
    return any(command and b"readonly" in command[2] for command in described)


def traces(
    client: Client, databases: Sequence[int], ids: Sequence[str]
) -> Iterator[tuple[str, str]]:
    spellings = [spelling for id_ in ids for spelling in (id_, *in_base64(id_))]
    numbers = " ".join(map(str, databases))
    found = client.call("EVAL", _SEARCH, 0, numbers, len(_PACKED), *spellings, *_PACKED)
    for database, key, kind, entries in found:
        place = place_of(database, key)
        if not entries:
            yield place, f"({text_of(kind)})"
        for entry in entries:
            if not _holds([key, entry], ids):
                continue
            if kind == b"hash":
                yield place, _fields(entry, ids)
            elif kind == b"stream":
                yield place, _fields(entry[1], ids) + group_states(entry)
            else:
                yield place, text_of(entry)


def place_of(database: bytes, key: bytes) -> str:
    return text_of(key) if database == b"0" else f"{text_of(database)}/{text_of(key)}"


def _holds(value: Any, ids: Sequence[str]) -> bool:
    """The server also sends what looks compressed, since only we can look into it."""
    if isinstance(value, list):
        return any(_holds(item, ids) for item in value)
    text = unpacked(text_of(inflated(value))) if isinstance(value, bytes) else ""
    return any(id_ in text for id_ in ids)


def _fields(flat: Sequence[bytes], ids: Sequence[str]) -> str:
    pairs = sorted(zip(flat[::2], flat[1::2], strict=True))
    return " ".join(f"{text_of(field)}={_short(value, ids)}" for field, value in pairs)


def _short(value: bytes, ids: Sequence[str]) -> str:
    """A long value is left out whole: cut short, it could end in half an id or half a date."""
    if len(value) <= _SHORT:
        return text_of(value)
    return "...".join(["", *(id_ for id_ in ids if id_.encode() in value), ""])


def group_states(entry: Sequence[Any]) -> str:
    position, _, groups = entry
    states = [
        f" ({'pending' if pending else 'undelivered'} in {text_of(group)})"
        for group, delivered, pending in groups
        if pending or _position(position) > _position(delivered)
    ]
    return "".join(sorted(states))


def _position(entry_id: bytes) -> list[int]:
    return [int(part) for part in entry_id.split(b"-")]
