"""Faults, trials, sweeps and exploration."""
