"""How to run a sweep: flags and ini settings, settled once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Options:
    faults: tuple[str, ...] = ()
    points: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    strict: bool = False
    exhaustive: bool = False
    lanes: int | None = None
    shard: tuple[int, int] | None = None
    clock: Literal["auto", "virtual", "real"] = "auto"
    horizon: float | None = None
    backend: Literal["auto", "docker", "local"] = "auto"
    network: Literal["auto", "toxiproxy", "builtin"] = "auto"
    # Where histories and logs go. The default is `.crashsweep` beside the target file.
    output: Path | None = None
