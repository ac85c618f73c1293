"""Pure functions: histories to points, and a history to findings."""
