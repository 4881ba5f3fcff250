"""Run by every Python that `make test` starts, of which there are hundreds.

Collecting garbage during torch's import, and again at exit, takes a fifth of a short process.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
