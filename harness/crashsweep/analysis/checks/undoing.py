"""Which compensation undoes which effect."""

from dataclasses import dataclass, field

from crashsweep.analysis.baseline.jobs import words_of
from crashsweep.analysis.baseline.outcome import Criteria, Outcome
from crashsweep.model.exchange import Call


@dataclass
class Pairs:
    # The compensations of each effect, by the effect's call number.
    undone: dict[int, list[Call]] = field(default_factory=dict)
    # Effects that could be undone and were not.
    in_force: list[Call] = field(default_factory=list)
    # Compensations that came when there was nothing to undo.
    orphans: list[Call] = field(default_factory=list)


def pair(seen: Outcome, criteria: Criteria) -> Pairs:
    """A compensation undoes the effect that it names, or else the first that still stands."""
    pairs = Pairs()
    undoable: list[Call] = []
    for call in seen.effects:
        if (route := seen.route_of(call)) in criteria.undoing:
            earlier = [c for c in undoable if route in criteria.undone_by(c.route)]
            words = words_of(call)
            named = [c for c in earlier if any(_names(words, r) for r in c.references)]
            choices = named or earlier
            fresh = [c for c in choices if c.number not in pairs.undone]
            if choices:
                pairs.undone.setdefault((fresh or choices)[0].number, []).append(call)
            else:
                pairs.orphans.append(call)
        if criteria.undone_by(call.route):
            undoable.append(call)
    pairs.in_force = [call for call in undoable if call.number not in pairs.undone]
    return pairs


def _names(words: set[str], reference: str) -> bool:
    # A bare number may as well be a quantity.
    return reference in words and not reference.isdecimal()
