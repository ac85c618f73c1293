"""What a sweep runs on."""

from typing import Literal

ClockName = Literal["virtual", "real"]
BackendName = Literal["docker", "local"]
NetworkChoice = Literal["auto", "toxiproxy", "builtin"]
