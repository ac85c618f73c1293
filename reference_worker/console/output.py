"""Everything that the console prints goes through `say`, and so is masked."""

from datetime import UTC, datetime

from reference_worker.database import Row
from reference_worker.logs import mask


def say(line: str = "") -> None:
    # A job's key comes from its producer, and must not be able to steer the terminal.
    print(mask("".join(c if c.isprintable() else "?" for c in line)).rstrip())


def fields(row: Row) -> None:
    _columns([[name, _cell(value)] for name, value in row.items()])


def table(rows: list[Row], empty: str) -> None:
    if not rows:
        say(empty)
        return
    heading = [name.upper() for name in rows[0]]
    _columns([heading, *([_cell(value) for value in row.values()] for row in rows)])


def _columns(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%SZ}"
    return "-" if value in (None, "") else mask(str(value))
