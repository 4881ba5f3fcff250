"""Choosing modes, intervals and retention, and saying what to fix first."""
