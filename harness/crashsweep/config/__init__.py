"""From a target file and flags to a `Target` and `Options`."""
