"""A scenario worked out into the numbers that the engines take."""
