"""Compiling with Numba: cached on disk, and free of the interpreter lock so that threads scale."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it needs no reference counts, which cost more than the rules.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def plain(function: F) -> F:
    """Leave `function` as ordinary Python, and let compiled code call it too."""
    return register_jitable(**_OPTIONS)(function)


def kernel(function: F) -> F:
    """Compile `function` on its first call.

    Numba keeps the result beside the source or, where that is read-only, in the user's cache
    folder. Where neither can be written, each process compiles for itself.
    """
    # Numba notices changes to the function's own file only. Its cache goes by name, so a digest of
    # the files that it calls into keeps an edited rule from running stale.
    folder = Path(function.__code__.co_filename).parent
    files = [*sorted(folder.glob("*.py")), folder.parent / "ledger.py"]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    function.__qualname__ += f"_{digest[:12]}"
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))
