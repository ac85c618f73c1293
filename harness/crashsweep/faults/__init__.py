"""The faults: what each does, where it lands and what it means for a verdict."""
