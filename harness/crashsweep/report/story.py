"""A trial's rows as aligned columns of plain text."""

from collections.abc import Sequence

from crashsweep.model.durations import spell
from crashsweep.model.result import Row
from crashsweep.report.text import clip, count, visible

# A retry loop has a key row for each attempt; its start and its end tell the story.
_HEAD, _TAIL = 16, 8
_CLIP = 120
# One long statement must not push every other row's outcome off the screen.
_ALIGN = 48


def story(rows: Sequence[Row], *, full: bool) -> list[tuple[Row | None, str]]:
    """Each line with its row. Unless `full`, only key rows, and not too many or too long."""
    shown = list(rows) if full else [row for row in rows if row.key]
    omitted = 0 if full else len(shown) - _HEAD - _TAIL
    if omitted > 1:
        del shown[_HEAD:-_TAIL]
    table = [_cells(row, full) for row in shown]
    at = max([8, *(len(cells[0]) for cells in table)])
    process = max((len(cells[1]) for cells in table), default=0)
    service = max((len(cells[2]) for cells in table), default=0)
    text = max((len(c[3]) for c in table if c[2] and len(c[3]) <= _ALIGN), default=0)
    lines: list[tuple[Row | None, str]] = []
    for row, cells in zip(shown, table, strict=True):
        what = f"{cells[2]:<{service}}  {cells[3]:<{text}}" if cells[2] else cells[3]
        lines.append(
            (row, f"{cells[0]:>{at}}  {cells[1]:<{process}}  {what}   {cells[4]}".rstrip())
        )
    if omitted > 1:
        lines.insert(_HEAD, (None, f"{'...':>{at}}  {count(omitted, 'more row')}"))
    return lines


def _cells(row: Row, full: bool) -> list[str]:
    cells = [spell(row.at), *map(visible, (row.process, row.service, row.text, row.outcome))]
    return cells if full else [clip(cell, _CLIP) for cell in cells]
