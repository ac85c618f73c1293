"""What a pass owes to the provider's memory of keys."""

from collections.abc import Iterator

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.model.exchange import Call
from crashsweep.model.history import History


def _stopped(history: History, criteria: Criteria) -> Iterator[Call]:
    """The calls that might have been a harmful repeat, but for their key."""
    for call in history.each(Call):
        harmless = criteria.route(call.route).may_repeat
        if call.key and not harmless and (call.key_assumed or call.outcome == "replayed"):
            yield call


def undeclared_key(history: History, criteria: Criteria) -> str | None:
    """The same words for each trial, so that a report has them once for a route."""
    routes = sorted({call.route for call in _stopped(history, criteria) if call.key_assumed})
    lines = " and ".join(f'[route."{route}"] idempotency = "key"' for route in routes)
    return (
        f"only an Idempotency-Key kept {' and '.join(routes)} from taking effect twice, and many "
        f"providers ignore that header. If yours says that it honours it, add {lines}, with "
        'key_ttl for how long. If not, add idempotency = "none"'
        if routes
        else None
    )


def keys_kept(history: History, criteria: Criteria) -> dict[str, float]:
    """By route, for how long a declared key had to be remembered."""
    made = {call.effect: call.at for call in history.each(Call) if call.outcome == "effect"}
    kept: dict[str, float] = {}
    for call in _stopped(history, criteria):
        if not call.key_assumed and call.effect in made:
            kept[call.route] = max(kept.get(call.route, 0), round(call.at - made[call.effect], 3))
    return kept
