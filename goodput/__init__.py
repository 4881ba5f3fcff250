"""Goodput simulator and checkpoint-interval planner for large GPU training jobs."""

__version__ = "0.1.0"
