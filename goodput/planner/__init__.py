"""Choosing modes, intervals and retention, and saying what to fix first."""

from goodput.planner.comparing import compare
from goodput.planner.planning import plan
from goodput.planner.sweeping import sweep
from goodput.results.plan import Plan

__all__ = ["Plan", "compare", "plan", "sweep"]
