"""A history as the rows that reports show."""

from collections.abc import Iterator
from dataclasses import replace

from crashsweep.model.exchange import Call
from crashsweep.model.history import Action, Fired, History, Idle, Lifecycle, Operation
from crashsweep.model.plan import ENQUEUE, WEB
from crashsweep.model.result import Row

# A report keeps this many rows from each end of a trial. The saved history has them all.
KEPT = 300


def rows_of(history: History, *, stalled: bool = False) -> tuple[Row, ...]:
    """The probe job explains nothing unless the worker `stalled`: its effects only mislead."""
    rows = list(_rows(history))
    if not stalled:
        own = sum(1 for _ in _rows(history.before_probe()))
        rows[own:] = [replace(row, key=row.key and row.kind == "process") for row in rows[own:]]
    if len(rows) <= 2 * KEPT + 1:
        return tuple(rows)
    middle = rows[KEPT:-KEPT]
    keys = [row for row in middle if row.key][:KEPT]
    gap = Row(middle[0].at, "idle", "harness", f"{len(middle) - len(keys):,} rows left out")
    return (*rows[:KEPT], gap, *keys, *rows[-KEPT:])


def _rows(history: History) -> Iterator[Row]:
    calls = {call.number: call for call in history.each(Call)}
    answered = {operation.call for operation in history.each(Operation)}
    hit = {fired.process for fired in history.each(Fired)}
    holding: set[tuple[str, int]] = set()
    for event in history.events:
        if isinstance(event, Operation):
            new = [job for job in event.jobs if (event.process, job) not in holding]
            holding.update((event.process, job) for job in new)
            text = event.name.removeprefix(f"{event.service} ")
            outcome, key = event.outcome, bool(new) or event.reply == "error"
            if event.call in calls:
                outcome, key = _answer(calls[event.call]), True
            elif new:
                outcome = "job " + ", ".join(history.jobs[job].names["job"] for job in new[:3])
            if event.role == ENQUEUE:
                key = event.process in hit and not event.reads
            yield Row(event.at, "operation", event.process, text, event.service, outcome, key)
        elif isinstance(event, Call) and event.number not in answered:
            outcome = f"{_answer(event)}, never answered"
            yield Row(event.at, "operation", "provider", event.route, "provider", outcome, True)
        elif isinstance(event, Fired):
            text = f"{event.fault} {event.when} {event.point}"
            yield Row(event.at, "fault", event.process, text, key=True)
        elif isinstance(event, Action) and event.kind == "request":
            yield Row(event.at, "operation", event.process, event.text, WEB, event.outcome, True)
        elif isinstance(event, Action) and event.kind != "ended":
            yield Row(event.at, "fault", event.process, event.text, key=True)
        elif isinstance(event, Lifecycle):
            yield _lifecycle(event, event.process in hit)
        elif isinstance(event, Idle):
            text = f"{event.count:,} idle operation{'s' * (event.count != 1)}"
            yield Row(event.at, "idle", event.process, text)


def _lifecycle(event: Lifecycle, hit: bool) -> Row:
    if event.change == "started":
        return Row(event.at, "process", event.process, "starts")
    if event.change == "killed":
        return Row(event.at, "fault", event.process, "SIGKILL", key=True)
    status = event.status or 0
    text = f"exits with status {status}" if status >= 0 else f"dies of signal {-status}"
    return Row(event.at, "process", event.process, text, key=hit or event.role != ENQUEUE)


def _answer(call: Call) -> str:
    parts = [str(call.status)]
    if call.outcome in ("effect", "replayed"):
        parts.append(f"{'replay of ' * (call.outcome == 'replayed')}effect {call.effect}")
        if call.key:
            parts.append(f"{'expired ' * call.key_expired}key {call.key}")
        elif call.route.startswith(("POST", "PATCH")):
            parts.append("no Idempotency-Key")
    elif call.outcome != "read":
        parts.append(call.outcome)
    return ", ".join(parts)
