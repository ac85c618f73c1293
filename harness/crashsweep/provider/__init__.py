"""The fake provider: a ledger of effects, and the fronts that reach it."""
