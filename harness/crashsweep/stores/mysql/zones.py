"""The named time zones, as the official images load them. conda-forge's MySQL has no loader."""

import io
import struct
import zoneinfo
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial
from importlib import resources
from pathlib import Path

from crashsweep.model.errors import CannotRun
from crashsweep.stores.mysql.client import quoted

# The end of MySQL's TIMESTAMP, and less than any season of a zone's yearly rule.
_END, _STRIDE = 2**31, 30 * 86_400
# A zone's offset from UTC, whether that is summer time, and its abbreviation.
Kind = tuple[int, int, str]


@cache
def statements() -> list[str]:
    names: defaultdict[bytes, list[str]] = defaultdict(list)
    for name in sorted(zoneinfo.available_timezones()):
        names[_file(name)].append(name)
    if not names:
        raise CannotRun("MySQL needs the world's time zones: run `pip install tzdata`")
    tables: defaultdict[str, list[str]] = defaultdict(list)
    for zone, (file, aliases) in enumerate(names.items(), 1):
        kinds: dict[Kind, int] = {}
        tables["time_zone"].append(f"({zone},'N')")
        tables["time_zone_name"] += (f"({quoted(name)},{zone})" for name in aliases)
        for moment, kind in changes(file):
            number = kinds.setdefault(kind, len(kinds))
            tables["time_zone_transition"].append(f"({zone},{moment},{number})")
        tables["time_zone_transition_type"] += (
            f"({zone},{number},{offset},{summer},{quoted(short)})"
            for (offset, summer, short), number in kinds.items()
        )
    return [f"insert into mysql.{table} values {','.join(rows)}" for table, rows in tables.items()]


def changes(file: bytes) -> Iterator[tuple[int, Kind]]:
    """From 1970. A TZif file lists them up to some year, and has a rule for those after it."""
    kind_at = partial(_kind, zoneinfo.ZoneInfo.from_file(io.BytesIO(file)))
    listed = [0, *(moment for moment in _listed(file) if 0 < moment < _END)]
    yield from ((moment, kind_at(moment)) for moment in listed)
    has_seasons = b"," in file.splitlines()[-1]
    for start in range(listed[-1], _END - _STRIDE, _STRIDE) if has_seasons else ():
        if (kind := kind_at(start + _STRIDE)) != kind_at(start):
            seconds = range(start, start + _STRIDE + 1)
            yield start + bisect_left(seconds, True, key=lambda at: kind_at(at) == kind), kind


def _kind(zone: zoneinfo.ZoneInfo, moment: int) -> Kind:
    local = datetime.fromtimestamp(moment, zone)
    offset = local.utcoffset()
    return int(offset.total_seconds()) if offset else 0, int(bool(local.dst())), f"{local:%Z}"


def _listed(file: bytes) -> tuple[int, ...]:
    """Those of the second block, which has 64 bits for each."""
    universal, standard, leaps, times, kinds, letters = struct.unpack_from("!6I", file, 20)
    second = 44 + universal + standard + 8 * leaps + 5 * times + 6 * kinds + letters
    (count,) = struct.unpack_from("!I", file, second + 32)
    return struct.unpack_from(f"!{count}q", file, second + 44)


def _file(name: str) -> bytes:
    for folder in zoneinfo.TZPATH:
        if (path := Path(folder, name)).is_file():
            return path.read_bytes()
    return resources.files("tzdata").joinpath(f"zoneinfo/{name}").read_bytes()
