"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from goodput.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse an output path that cannot be written, before any long work starts."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}. Create it.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    if not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
        raise InputError(f"cannot write {path}: it or its folder is read-only. Choose another.")


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace `path` in one step. A link is followed; an existing mode and owner are kept."""
    check_writable(path)
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".goodput-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                with suppress(PermissionError, AttributeError):
                    os.chown(partial, target.stat().st_uid, target.stat().st_gid)
                shutil.copymode(target, partial)
            stream.write(content.encode(errors="replace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Nothing was changed.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
