"""A report as JSON, and back. The keys are the fields of `model.result`."""

import json
import os
from dataclasses import MISSING, asdict, fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from crashsweep.model.errors import UsageError
from crashsweep.model.result import Report, TrialResult
from crashsweep.report.text import clip, visible

# Adding a key keeps the format; changing or removing one does not.
FORMAT = 1

_NOT_OURS = "give a file that `crashsweep run --json` wrote"
_NOUNS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}
# Keys that the model requires and the format does not.
_OPTIONAL: dict[type, dict[str, Any]] = {TrialResult: {"target": ""}}
_hints = cache(get_type_hints)


class _Mismatch(Exception):
    """Valid JSON of the wrong shape."""


def dumps(report: Report) -> str:
    data = {"format": FORMAT, "verdict": report.verdict, **asdict(report)}
    return json.dumps(data, indent=1) + "\n"


def read(path: str | os.PathLike[str]) -> Report:
    name = visible(os.fspath(path))
    data = _load(Path(path), name)
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise UsageError(f"{name} is not a crashsweep report: it has no format; {_NOT_OURS}")
    if data["format"] > FORMAT:
        raise UsageError(
            f"{name} is in format {data['format']}, which is newer than this crashsweep reads "
            f"({FORMAT}); upgrade pytest-crashsweep"
        )
    try:
        report: Report = _decode(Report, data, "")
        if report.shard and not 1 <= report.shard[0] <= report.shard[1]:
            raise _wrong("shard", data["shard"], "[I, N] with I from 1 to N")
    except _Mismatch as error:
        raise UsageError(f"{name} is not a crashsweep report: {error}; {_NOT_OURS}") from None
    return report


def _load(path: Path, name: str) -> Any:
    try:
        raw = path.read_bytes()
    except FileNotFoundError:
        raise UsageError(f"{name} does not exist; {_NOT_OURS}") from None
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    try:
        return json.loads(raw)
    except (ValueError, RecursionError) as error:
        if not raw.strip() or raw.lstrip().startswith(b"{"):
            state = f"cut off or damaged ({error})" if raw.strip() else "empty"
            raise UsageError(
                f"{name} is {state}; check that the run that wrote it finished, and that the "
                "whole file was copied"
            ) from None
        raise UsageError(
            f"{name} is not a crashsweep report: it is not JSON; {_NOT_OURS}"
        ) from None


def _wrong(where: str, value: Any, wanted: str) -> _Mismatch:
    found = _NOUNS[type(value)] if isinstance(value, dict | list) else clip(json.dumps(value), 40)
    return _Mismatch(f"{visible(where)} is {found}, and should be {wanted}")


def _decode(kind: Any, value: Any, where: str) -> Any:
    if kind in _NOUNS:
        if type(value) is not kind:
            raise _wrong(where, value, _NOUNS[kind])
        return value
    if kind is float:
        if type(value) not in (int, float) or not -1e18 < value < 1e18:
            raise _wrong(where, value, "a number")
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        [inner] = [argument for argument in arguments if argument is not NoneType]
        return None if value is None else _decode(inner, value, where)
    if origin is Literal:
        if value not in arguments:
            raise _wrong(where, value, f"one of {', '.join(arguments)}")
        return value
    if origin is tuple:
        return _sequence(arguments, value, where)
    _decode(dict, value, where)
    if origin is dict:
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    return _record(kind, value, f"{where}." if where else "")


def _sequence(kinds: tuple[Any, ...], value: Any, where: str) -> tuple[Any, ...]:
    _decode(list, value, where)
    if kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise _Mismatch(f"{where} should have {len(kinds)} items")
    return tuple(_decode(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))


def _record(kind: type, value: dict[str, Any], prefix: str) -> Any:
    found = dict(_OPTIONAL.get(kind, {}))
    for field in fields(kind):
        name = field.name
        if name in value:
            found[name] = _decode(_hints(kind)[name], value[name], prefix + name)
        elif name not in found and field.default is MISSING and field.default_factory is MISSING:
            raise _Mismatch(f"{prefix}{name} is missing")
    return kind(**found)
