"""A report as one HTML file that needs nothing else."""

from crashsweep.report.html.page import render

__all__ = ["render"]
