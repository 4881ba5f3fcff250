"""The dashboard's server, which `goodput dashboard` starts: `python -m goodput.app ADDRESS PORT`.

The first line of standard input is the scenario to open on, as JSON. It ends when that closes.
"""

import json
import os
import sys
import threading

from goodput.formats.scenario import Scenario


def main() -> None:
    """Serve until the parent goes."""
    opening = json.loads(sys.stdin.buffer.readline() or "null")
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from .server import serve

    serve(sys.argv[1], int(sys.argv[2]), Scenario.from_dict(opening) if opening else None)


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os._exit(0)  # A simulation may be running, and there is nothing to save.


if __name__ == "__main__":
    main()
