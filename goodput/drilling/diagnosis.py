"""Why a drill's job failed when no kill was due, in words that say what to do."""

import errno
import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

from goodput.calibrating.processes import Child
from goodput.drilling.settings import Settings
from goodput.drilling.watching import Record
from goodput.spelling import format_duration

_NO_ROOM = {os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)}
_SHORT_WRITE = "unexpected pos"
"""All that is left of the system's error once torch.save and DCP have passed it on."""
_NO_ACCESS = {os.strerror(code) for code in (errno.EACCES, errno.EPERM, errno.EROFS)}
_KILLED = re.compile(r"exitcode: -(\d+)\) local_rank: (\d+)")
_MORE_ROOM = "Free some space, name another folder with --path, or lower --parameters."
_LOOK_FOR_KILLER = "Check the system log for the out-of-memory killer, and run the drill again."


def diagnosis(settings: Settings, errors: Sequence[Record], child: Child, folder: Path) -> str:
    """`errors` are what the ranks reported, earliest first; one that was killed reports none."""
    place = folder.parent.parent
    for error in errors:
        if _SHORT_WRITE in error["message"]:
            return (
                f"could not save in {place}: a write was cut short, so the disk is full or a quota "
                f"is reached. {_MORE_ROOM}"
            )
        cannot = f"could not save in {place}: {error['message']}."
        if error["message"] in _NO_ROOM:
            return f"{cannot} {_MORE_ROOM}"
        if error["message"] in _NO_ACCESS:
            return f"{cannot} Name a folder that you can write to with --path."
    if shutil.disk_usage(child.log.parent).free < 1_000_000:  # So no rank could report it.
        return f"the disk of {child.log.parent.parent.parent} is full. Free some, or set TMPDIR."
    if not errors:
        lines = child.last_lines(200)
        if killed := _KILLED.findall("\n".join(lines)):
            number, rank = killed[-1]
            cause = signal.strsignal(int(number))
            return f"rank {rank} died ({cause}), and not by the drill's hand. {_LOOK_FOR_KILLER}"
        return "torchrun or a rank ended without a reason. Its last output:\n" + "\n".join(
            f"  {line}" for line in lines[-8:] or ["(none)"]
        )
    first = errors[0]
    if re.search("timed out|timeout", first["message"], re.IGNORECASE):
        return (
            f"rank {first['rank']} waited over {format_duration(settings.timeout_s)} for another, "
            "though the drill had frozen none. The machine or its storage is too busy for that "
            "limit: raise --timeout."
        )
    silent = set(range(settings.ranks)) - {error["rank"] for error in errors}
    if silent and re.search("peer|pipe|connection", first["message"], re.IGNORECASE):
        return f"rank {min(silent)} died, and not by the drill's hand. {_LOOK_FOR_KILLER}"
    return f"rank {first['rank']} failed: {first['message'].rstrip('.')}."
