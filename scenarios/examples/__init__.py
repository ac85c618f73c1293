"""The example targets, each with its own packages and its expected result."""

from scenarios.examples.catalogue import Example, Sweep, find
from scenarios.examples.packages import Unavailable, prepare

__all__ = ["Example", "Sweep", "Unavailable", "find", "prepare"]
