"""Frozen data: target, history, plan and result."""
