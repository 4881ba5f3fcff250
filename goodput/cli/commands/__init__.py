"""One module per command, named after it, with a function `command`.

A module imports the library inside that function, so `goodput --help` loads nothing heavy.
"""
