"""Reading what Redis holds, key by key."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from crashsweep.model.packing import inflated
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored
from crashsweep.stores.redis.client import Client
from crashsweep.stores.redis.reads import group_states, place_of
from crashsweep.stores.values import text_of

_READABLE = ("string", "list", "set", "zset", "hash", "stream")

# ARGV is the databases, and the most entries to read.
# It returns {database, key, type, whether it expires, size, entries} for each key.
_DUMP = """
local size = {list = 'LLEN', set = 'SCARD', zset = 'ZCARD', hash = 'HLEN', stream = 'XLEN'}
local read = {}
function read.string(key) return {redis.call('GET', key)} end
function read.list(key) return redis.call('LRANGE', key, 0, -1) end
function read.set(key) return redis.call('SMEMBERS', key) end
function read.zset(key) return redis.call('ZRANGE', key, 0, -1, 'WITHSCORES') end
function read.hash(key) return redis.call('HGETALL', key) end
function read.stream(key)
  local groups, entries = redis.call('XINFO', 'GROUPS', key), redis.call('XRANGE', key, '-', '+')
  for _, entry in ipairs(entries) do
    entry[3] = {}
    for i, group in ipairs(groups) do
      local pending = redis.call('XPENDING', key, group[2], entry[1], entry[1], 1)
      entry[3][i] = {group[2], group[8], #pending}
    end
  end
  return entries
end

local function short(items)
  for i, item in ipairs(items) do
    if type(item) == 'table' then short(item)
    elseif type(item) == 'string' and #item > 65536 then items[i] = redis.sha1hex(item) end
  end
  return items
end

local found = {}
for database in string.gmatch(ARGV[1], '%d+') do
  redis.call('SELECT', database)
  for _, key in ipairs(redis.call('KEYS', '*')) do
    local kind = redis.call('TYPE', key).ok
    local count = size[kind] and redis.call(size[kind], key) or 1
    local entries = read[kind] and count <= tonumber(ARGV[2]) and short(read[kind](key)) or {}
    local expires = redis.call('PTTL', key) >= 0 and 1 or 0
    found[#found + 1] = {database, key, kind, expires, count, entries}
  end
end
return found
"""


def read(client: Client, databases: Sequence[int]) -> dict[str, Stored]:
    found = {}
    keys = client.call("EVAL", _DUMP, 0, " ".join(map(str, databases)), MAX_ROWS)
    for database, key, raw_kind, expires, count, entries in keys:
        kind = text_of(raw_kind)
        whole = kind in _READABLE and count <= MAX_ROWS
        found[place_of(database, key)] = Stored(
            _rows(kind, entries) if whole else [{"size": count}],
            fleeting=bool(expires),
            whole=whole,
        )
    return found


def _rows(kind: str, entries: list[Any]) -> list[dict[str, Any]]:
    if kind == "stream":
        return [_fields(entry[1]) | {"(groups)": group_states(entry)} for entry in entries]
    if kind == "hash":
        return [_fields(entries)]
    if kind == "zset":
        # Redis writes some scores with an exponent, and a time would then not be known as one.
        scores = _fields(entries).items()
        return [{"member": member, "score": f"{Decimal(score):f}"} for member, score in scores]
    return [{"value": _text(value)} for value in (sorted(entries) if kind == "set" else entries)]


def _fields(flat: list[bytes]) -> dict[str, str]:
    return dict(zip(map(_text, flat[::2]), map(_text, flat[1::2]), strict=True))


def _text(value: bytes) -> str:
    return text_of(inflated(value))
