"""Callbacks that record a trainer's run for `goodput audit`. Import the one you need."""
