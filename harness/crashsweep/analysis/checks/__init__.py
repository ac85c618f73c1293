"""The checks. Each is a pure function from a history to findings."""
