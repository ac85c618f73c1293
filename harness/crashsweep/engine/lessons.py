"""What earlier trials of a case have shown, which later ones need not show again."""

from dataclasses import dataclass, field

from crashsweep.model.baseline import Trace


@dataclass
class Lessons:
    """Each set holds states of the stores, as the masked traces of the job in them."""

    # The job stayed stuck there, for that many polls.
    stuck: set[tuple[tuple[Trace, ...], int]] = field(default_factory=set)
    # The job was done, and a fresh worker left it alone until the horizon.
    finished: set[tuple[Trace, ...]] = field(default_factory=set)

    def __or__(self, other: "Lessons") -> "Lessons":
        return Lessons(self.stuck | other.stuck, self.finished | other.finished)
