"""Masking: what differs from run to run, or from machine to machine, becomes `*`."""

import os
import re
from collections.abc import Collection
from functools import lru_cache

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_STREAM_ID = r"\d{13}-\d+"
# Text that is long and random enough to mean one job wherever it appears.
TOKEN = re.compile(
    rf"{_UUID}|(?<![0-9a-zA-Z])(?:[0-9a-f]{{20,64}}|[0-9A-HJKMNP-TV-Z]{{26}}|{_STREAM_ID})"
    r"(?![0-9a-zA-Z])"
)

_HOST = os.uname().nodename
# A name such as `worker` is also a word, and means this machine only after an @.
_HOST_NAMES = "|".join(
    f"(?<=@){name}" if name.isalpha() else re.escape(name) for name in (_HOST, _HOST.split(".")[0])
)
_VARYING = re.compile(
    rf"{_UUID}"
    r"|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
    rf"|(?<![A-Za-z0-9])(?:{_HOST_NAMES})(?![A-Za-z0-9])"
)
_RUN = re.compile(r"[\w-]{16,}", re.ASCII)
_WORD = re.compile(r"[A-Za-z0-9]+")
_NAME = re.compile(r"[^\s;()]+")
_NAMED = re.compile(r"[A-Za-z]*[g-zG-Z][A-Za-z]*\d{0,2}|[A-Fa-f]{1,7}")
_STARS = re.compile(r"\*(?:[-_.]?\*)+")

_PLAIN_WORD = re.compile(r"[A-Za-z][A-Za-z_-]{0,23}")


@lru_cache(maxsize=4096)
def mask(text: str) -> str:
    """Mask ids, numbers, dates, random strings and this machine's name."""
    text = _RUN.sub(_mask_random, _VARYING.sub("*", text))
    text = _WORD.sub(lambda word: word[0] if _NAMED.fullmatch(word[0]) else "*", text)
    return _STARS.sub("*", text)


def _mask_random(run: re.Match[str]) -> str:
    capitals = sum(map(str.isupper, run[0]))
    small = sum(map(str.islower, run[0]))
    mixed = min(capitals, small) >= 3 and any(map(str.isdigit, run[0]))
    return "*" if mixed or min(capitals, small) * 3 >= len(run[0]) else run[0]


def is_word(text: str) -> bool:
    """A short name, such as a status or a sub-command, as against data."""
    return _PLAIN_WORD.fullmatch(text) is not None and mask(text) == text


def varying(ours: Collection[str], theirs: Collection[str]) -> set[tuple[str, str]]:
    """Each part of a key or a path that one run has in place of a part that the other has.

    It is given as the rest of that key or path, on its left and on its right.
    """
    one, other = (
        {word for shape in run for word in _NAME.findall(shape)} for run in (ours, theirs)
    )
    found = set()
    for own, rival in ((one - other, other - one), (other - one, one - other)):
        for name in own:
            for part in list(_WORD.finditer(name))[1:]:
                left, right = name[: part.start()], name[part.end() :]
                # Chance gives a part of the same length, or one that `mask` has caught.
                blank = rf"{re.escape(left)}(?:[A-Za-z0-9]{{{len(part[0])}}}|\*){re.escape(right)}"
                if any(re.fullmatch(blank, word) for word in rival):
                    found.add((left, right))
    return found


def mask_learned(text: str, contexts: Collection[tuple[str, str]]) -> str:
    """Mask the words that two runs have shown to vary, though they look like names."""
    for left, right in contexts:
        part = rf"(?<={re.escape(left)})[A-Za-z0-9]+(?={re.escape(right)}(?![^\s;()]))"
        text = re.sub(part, "*", text)
    return text
