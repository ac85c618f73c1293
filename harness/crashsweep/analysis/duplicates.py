"""`duplicate-effect`, and the fix that the evidence points to."""

from collections.abc import Iterator, Sequence

from crashsweep.analysis.outcome import Outcome, Standard
from crashsweep.analysis.undoing import pair
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.result import Finding
from crashsweep.model.target import Route, Source

CHECK = "duplicate-effect"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def duplicates(seen: Outcome, clean: Outcome, standard: Standard) -> Iterator[Finding]:
    wanted = standard.identities(clean, clean)
    items = standard.identities(seen, clean)
    undone = pair(seen, standard).undone
    for name, count in seen.counts.items():
        route = standard.route(name)
        if route.delivery == "at-least-once":
            continue
        effects = [call for call in seen.effects if call.route == name]
        originals = [c for c in seen.effects if standard.route(c.route).undone_by == name]
        allowed = max(clean.counts[name], 1, len(originals))
        repeated = [
            calls
            for item, calls in items.items()
            if item[0] == name and item[1] and len(calls) > max(len(wanted.get(item, ())), 1)
        ]
        twice = [undos for c in originals if len(undos := undone.get(c.number, [])) > 1]
        if repeated:
            message = f"{name} took effect {times(len(repeated[0]))} for one item of a batch"
            yield Finding(CHECK, message, _fix(route, repeated[0], "the job's id and the item"))
        elif count > allowed:
            against = f", not {times(allowed)}" if allowed > 1 else ""
            message = f"{name} took effect {times(count)}{against}"
            yield Finding(CHECK, message, _fix(route, effects, "the job's id"))
        elif twice:
            message = f"{name} undid one effect {times(len(twice[0]))}"
            yield Finding(CHECK, message, _fix(route, twice[0], "the effect that it undoes"))


def _fix(route: Route, effects: Sequence[Call], source: str) -> str:
    if route.idempotency == "natural":
        return "the attempts sent different requests; make each attempt send the same one"
    if not isinstance(route.idempotency, Source):
        check = f"ask {route.lookup} first" if route.lookup else "escalate it, or give it up"
        return (
            "the provider takes no key: record the attempt before the call, and when its outcome "
            f'is unknown, {check}. If a repeat does no harm, set delivery = "at-least-once"'
        )
    name, keys = route.idempotency.name, [call.key for call in effects]
    if expired := next((call for call in effects if call.key_expired), None):
        waited = spell(expired.at - effects[0].at)
        return (
            f"the key had expired when the job came back after {waited}; recover sooner, or look "
            "the effect up before repeating it"
        )
    if not any(keys):
        article = "an" if name[:1].upper() in "AEIOU" else "a"
        return f"send {article} {name} derived from {source}"
    if not all(keys):
        return f"only some attempts sent their {name}; send it on each"
    return f"the {name} changed between attempts; derive it from {source}"
