"""Broken variants of the reference worker, which the harness must catch."""
