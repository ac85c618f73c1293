"""The `[[accept]]` entries that cover a set of positions and as little else as they can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crashsweep.model.result import When
from crashsweep.model.target import DEFAULT_CASE

REASON = "TODO: why this is acceptable"
# The lines that an entry takes, apart from its points.
_ENTRY_LINES = 6

Side = tuple[When, str]
Group = tuple[When | None, tuple[str, ...]]


@dataclass(frozen=True)
class Entry:
    check: str
    faults: tuple[str, ...]
    points: tuple[str, ...]
    when: When | None
    case: str
    # Other processes with a point of the same name: an entry cannot tell them apart.
    also: tuple[str, ...] = ()

    @property
    def toml(self) -> str:
        # A glob cannot quote `*`, and `?` is the narrowest thing that matches one.
        globs = [point.replace("*", "?") for point in self.points]
        values = {
            "check": _string(self.check),
            "fault": _one_or_list(self.faults),
            "point": _one_or_list(globs),
            "when": self.when and _string(self.when),
            "case": _string(self.case) if self.case != DEFAULT_CASE else None,
            "reason": _string(REASON),
        }
        lines = ["[[accept]]", *(f"{key:<6} = {value}" for key, value in values.items() if value)]
        if self.also:
            lines[0] += f"  # also matches the same point in {', '.join(map(_string, self.also))}"
        return "\n".join(lines)


def by_side(positions: Sequence[Side], whens: Mapping[str, Sequence[When]]) -> list[Group]:
    """Points grouped by the `when` that they need. One that fails on every side needs none."""
    sides: dict[str, list[When]] = {}
    for when, point in positions:
        sides.setdefault(point, []).append(when)
    loose: dict[When | None, list[str]] = {}
    tight: dict[When | None, list[str]] = {}
    for point, failing in sides.items():
        whole = set(failing) >= set(whens.get(point, ()))
        loose.setdefault(None if whole else failing[0], []).append(point)
        for when in dict.fromkeys(failing):
            tight.setdefault(when, []).append(point)
    shorter = min(loose, tight, key=lambda way: sum(_ENTRY_LINES + len(p) for p in way.values()))
    return [(side, tuple(points)) for side, points in shorter.items()]


def _one_or_list(values: Sequence[str]) -> str:
    strings = [_string(value) for value in values]
    if len(strings) == 1:
        return strings[0]
    if len(line := f"[{', '.join(strings)}]") <= 72:
        return line
    return "\n".join(["[", *(f"  {string}," for string in strings), "]"])


def _string(text: str) -> str:
    return '"' + "".join(map(_character, text)) + '"'


def _character(char: str) -> str:
    if char in '"\\':
        return "\\" + char
    if char.isprintable():
        return char
    # TOML cannot spell a lone surrogate; as a glob, this still matches one.
    if 0xD800 <= ord(char) <= 0xDFFF:
        return "?"
    return f"\\u{ord(char):04X}" if ord(char) < 0x10000 else f"\\U{ord(char):08X}"
