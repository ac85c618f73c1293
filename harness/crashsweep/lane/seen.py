"""What the slow watch has shown in earlier trials of a case, which later ones need not show."""

from dataclasses import dataclass, field


@dataclass
class SeenStates:
    """A key stands for exactly what the stores held, and for what living processes knew."""

    # From when to when a job in that state stayed still, though a step fell in each minute.
    minutes: dict[str, tuple[float, float]] = field(default_factory=dict)
    # How many polls it stayed still for.
    polls: dict[str, int] = field(default_factory=dict)
    # For each whole run of polls: whether it brought a request that no timer sends.
    surprises: set[bool] = field(default_factory=set)

    def __or__(self, other: "SeenStates") -> "SeenStates":
        return SeenStates(
            self.minutes | other.minutes, self.polls | other.polls, self.surprises | other.surprises
        )
