"""A `.env` file. python-dotenv is not used, since Flask loads `.env` once that is installed."""

import os
import re
from pathlib import Path

from crashsweep.config.table import Table
from crashsweep.config.tomlfile import read_text

_LINE = re.compile(
    r"""
    [ \t]*+ (?: (?:export[ \t]++)? (?P<name>[A-Za-z_][\w.-]*+) [ \t]*+ (?: = (?:
        [ \t]*+ '(?P<single>[^']*+)' | [ \t]*+ "(?P<double>(?:[^"\\]|\\.)*+)"
        | (?![ \t]*+['"]) (?P<bare>[^\n]*?)
    ) )? )? (?: (?:[ \t]++|(?<![^\n'"])) \#[^\n]*+ | [ \t]*+ ) (?:\n|\Z)
    """,
    re.VERBOSE | re.DOTALL,
)
_REFERENCE = r"\$\{(?P<other>\w+)(?::-(?P<default>[^}]*))?\}"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\", "$": "$"}


def read_env_files(top: Table, key: str) -> dict[str, str]:
    """A later file, and a later line, wins."""
    values: dict[str, str] = {}

    def expand(found: re.Match[str]) -> str:
        if not (other := found["other"]):
            return _ESCAPES.get(found[0][1], found[0])
        return values.get(other) or os.environ.get(other) or found["default"] or ""

    for name in top.texts(key):
        path = top.file.parent / Path(name)
        text, at = read_text(path, f"no such file, though {key} in {top.file} names it"), 0
        text = text.replace("\xa0", " ")
        while at < len(text):
            if not (line := _LINE.match(text, at)):
                number = text.count("\n", 0, at) + 1
                raise top.error(key, f"line {number} of {name} is not NAME=VALUE, or lacks a quote")
            at = line.end()
            if line["single"] is not None:
                values[line["name"]] = line["single"]
            elif line["double"] is not None:
                values[line["name"]] = re.sub(rf"\\.|{_REFERENCE}", expand, line["double"])
            elif line["bare"] is not None:
                values[line["name"]] = re.sub(_REFERENCE, expand, line["bare"].strip())
    return values
