"""Typed reading of one TOML table. Every complaint names the file and the key."""

import json
import math
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from crashsweep.model.durations import parse_duration
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.secrets import redact

Word = TypeVar("Word", bound=str)

# Top-level keys that take a value. TOML gives each to the table above it, if there is one.
TOP_VALUES = (
    "worker",
    "enqueue",
    "services",
    "setup",
    "workers",
    "jobs",
    "grace",
    "horizon",
    "escalated",
    "faults",
    "direct",
    "web",
    "env_file",
    "varies",
    "unconfined",
)
MOVE_UP = "move it above the first [table] line"

_QUOTED = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"&&|\|\||>>|[|&;<>`]|\$[({]|\$[A-Za-z_]\w*|\n(?![ \t]*+[-\n])")


class WrittenFloat(float):
    """Remembers its spelling: `version = 7.10` is not 7.1."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text.replace("_", "")
        return number


def show(value: object) -> str:
    text = redact(json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= 80 else text[:77] + "..."


@dataclass(frozen=True)
class Table:
    file: Path
    data: Mapping[str, Any]
    place: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def where(self, key: str) -> str:
        spelt = key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False)
        return f"{self.place}.{spelt}" if self.place else spelt

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.file}: {self.where(key)}: {problem}")

    def wrong(self, key: str, wanted: str) -> UsageError:
        return self.error(key, f"expected {wanted}, found {show(self.data[key])}")

    def misplaced(self, key: str) -> UsageError:
        return self.error(key, f"{key!r} is a top-level key, but it is under a table; {MOVE_UP}")

    def only(self, valid: Collection[str]) -> Self:
        for key in self.data:
            if key in valid:
                continue
            if self.place and key in TOP_VALUES and key.removesuffix("s") not in valid:
                raise self.misplaced(key)
            raise self.error(key, f"unknown key; {nearest(key, valid)}")
        return self

    def table(self, key: str) -> "Table":
        """A table, which is empty if the key is absent."""
        value = self.data.get(key, {})
        if not isinstance(value, dict):
            raise self.wrong(key, "a table")
        return Table(self.file, value, self.where(key))

    def subtables(self) -> Iterator[str]:
        """The keys of the tables that the user has named, such as each `[case.NAME]`."""
        for key, value in self.data.items():
            if not isinstance(value, dict):
                if key in TOP_VALUES:
                    raise self.misplaced(key)
                raise self.wrong(key, f"a table with a name, as in [{self.place}.NAME]")
            if not key.strip():
                raise self.error(key, "the name is empty")
            yield key

    def text(self, key: str) -> str:
        value = self.data[key]
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise self.wrong(key, "a string with some text")
        return _tidy(value)

    def texts(self, key: str) -> list[str]:
        """One string, or a list of them."""
        value = self.data[key]
        items = value if isinstance(value, list) else [value]
        if not items or not all(isinstance(item, str) and item.strip() for item in items):
            raise self.wrong(key, "a string, or a list of one or more strings")
        return [_tidy(item) for item in items]

    def scalar(self, key: str) -> str:
        """A string, a number or a boolean, as text."""
        text = _as_text(self.data[key])
        if text is None:
            raise self.wrong(key, "a string, a number, true or false")
        return text

    def flag(self, key: str) -> bool:
        value = self.data[key]
        if not isinstance(value, bool):
            raise self.wrong(key, "true or false, without quotes")
        return value

    def integer(self, key: str, least: int, most: int) -> int:
        value = self.data[key]
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value.strip()):
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
            raise self.wrong(key, f"a whole number from {least} to {most}")
        return value

    def duration(self, key: str, *, forever: bool = False, zero: bool = True) -> float:
        value = self.data[key]
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.wrong(key, 'a duration, such as "30s"')
        try:
            seconds = float(parse_duration(value))
        except ValueError as error:
            raise self.error(key, str(error)) from None
        if math.isinf(seconds) and not forever:
            raise self.wrong(key, "a duration that ends")
        if not seconds and not zero:
            raise self.wrong(key, "a duration above zero")
        return seconds

    def choose(self, key: str, word: str, valid: Collection[Word], noun: str) -> Word:
        """The valid word that `word` spells, whatever its case and separators."""
        spelt = re.sub(r"[\s_]+", "-", word.strip().lower())
        for choice in valid:
            if choice == spelt:
                return choice
        raise self.error(key, f"unknown {noun} {show(word)}; {nearest(spelt, valid)}")

    def plain(self, key: str) -> Any:
        """A value that JSON can hold."""
        try:
            return json.loads(json.dumps(self.data[key], allow_nan=False))
        except (TypeError, ValueError):
            raise self.error(
                key, "JSON has no dates, times, inf or nan; put that value in quotes"
            ) from None

    def command(self, key: str) -> tuple[str, ...]:
        value = self.data[key]
        if isinstance(value, str):
            words = self._split(key, self.text(key))
        else:
            parts = [_as_text(item) for item in value] if isinstance(value, list) else [None]
            words = [part for part in parts if part is not None]
            if len(words) < len(parts):
                raise self.wrong(key, "a command, as a string or a list of strings")
        if not words or not words[0].strip():
            raise self.error(key, "the command is empty")
        if re.match(r"[A-Za-z_]\w*=", words[0]):
            name = words[0].partition("=")[0]
            raise self.error(key, f"commands run without a shell; set {name} under [env]")
        return tuple(words)

    def _split(self, key: str, text: str) -> list[str]:
        text = text.replace("\\\n", "")
        try:
            words = shlex.split(text)
        except ValueError:
            why = f"unbalanced quotes, or a backslash at the end, in {show(text)}"
            raise self.error(key, why) from None
        if found := _SHELL_SYNTAX.search(_QUOTED.sub("''", text)):
            what = "a second line" if found[0] == "\n" else repr(found[0])
            raise self.error(
                key,
                f"{what} needs a shell, and commands run without one; "
                f'use sh -c, as in {key} = ["sh", "-c", "first && second"]',
            )
        return words


def _tidy(text: str) -> str:
    # Text pasted from a web page has no-break spaces, which part no words.
    return text.replace("\xa0", " ").strip()


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, int):
        return str(value)
    return value if isinstance(value, str) and "\0" not in value else None
