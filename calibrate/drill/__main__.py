"""One rank of a drill: `python -m goodput.calibrate.drill ORDERS`, under torchrun."""

import json
import os
import sys
import traceback
from pathlib import Path

from goodput.recorder import Recorder


def main(orders_file: str) -> None:
    """Announce this process before torch's long import, so that it can be killed during it."""
    orders = json.loads(Path(orders_file).read_bytes())
    rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    notes = Recorder(orders["notes"], rank=0)
    notes.record("spawned", rank=rank, attempt=attempt, pid=os.getpid())
    code = 1
    try:
        from .rank import run

        run(orders, rank, attempt, notes)
        code = 0
    except BaseException as error:
        notes.record("error", rank=rank, attempt=attempt, message=_root_cause(error))
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(code)  # A normal exit would wait for a background save whose peers are gone.


def _root_cause(error: BaseException) -> str:
    """One line on what went wrong, from inside the exception that DCP wraps it in."""
    for wrapped, _ in getattr(error, "failures", {}).values():
        return _root_cause(wrapped)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}".splitlines()[0][:300]


if __name__ == "__main__":
    main(sys.argv[1])
