"""Inspect a checkpoint, or the newest complete one in a folder."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from goodput.checkpoints.findings import findings, some
from goodput.checkpoints.inspection import Inspection, Listed, Part
from goodput.checkpoints.layout import Found, checkpoint_at, checkpoints_in, interval_of
from goodput.checkpoints.metadata import Entry, is_dcp_file, read_metadata
from goodput.checkpoints.parts import PARTS, parts_in_files, sort_entries
from goodput.errors import InputError
from goodput.formats.base import Notice


def inspect_checkpoint(path: str | os.PathLike[str]) -> Inspection:
    """What the DCP checkpoint at `path` holds and lacks. No tensor is read and no code is run.

    `path` is a checkpoint's folder, one of its files, or a folder of checkpoints.
    """
    if "://" in os.fspath(path):
        raise InputError(f"{path} is not a local path. Mount it, or copy the checkpoint here.")
    folder = Path(path).expanduser()
    try:
        if not folder.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not folder.is_dir():
            if not is_dcp_file(folder):
                raise InputError(
                    f"{path} is a single file, not a DCP checkpoint. Name a folder that holds "
                    ".metadata and .distcp files."
                )
            folder = folder.parent
        if found := checkpoint_at(folder):
            return _inspect(found)
        if checkpoints := checkpoints_in(folder):
            return _inspect_newest(folder, checkpoints)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}.") from None
    raise InputError(
        f"{path} holds no DCP checkpoint: neither it nor a folder in it has .metadata or .distcp "
        "files. Name a folder that torch.distributed.checkpoint wrote, or its parent."
    )


def _inspect(found: Found) -> Inspection:
    saves = [read_metadata(folder) for folder in found.folders]
    entries: dict[str, list[Entry]] = {part: [] for part in PARTS}
    for folder, save in zip(found.folders, saves, strict=True):
        name = "" if folder == found.path else folder.name
        for part, own in sort_entries(save.entries, name).items():
            entries[part] += own
    beside = {path for folder in (found.path, *found.folders) for path in folder.iterdir()}
    in_files = parts_in_files(sorted(path for path in beside if path.is_file()))
    parts = {
        name: Part(
            present=bool(own) or name in in_files,
            size_bytes=sum(entry.size_bytes for entry in own),
            tensors=sum(entry.dtype is not None for entry in own),
            file=in_files.get(name),
        )
        for name, own in entries.items()
    }
    rank_bytes = [0] * max(save.ranks for save in saves)
    rank_shards: Counter[int] = Counter()
    for file in (file for save in saves for file in save.files):
        rank_bytes[file.rank or 0] += file.size_bytes
        rank_shards[file.rank or 0] += file.shards
    size_bytes = sum(rank_bytes)
    parameters = sum(e.elements for e in entries["model"] if "_extra_state" not in e.key)
    inspection = Inspection(
        path=str(found.path),
        step=found.step,
        complete=not any(save.problems for save in saves),
        size_bytes=size_bytes,
        parameters=parameters or None,
        bytes_per_parameter=size_bytes / parameters if parameters else None,
        tensors=sum(part.tensors for part in parts.values()),
        tensors_per_rank=max(rank_shards.values(), default=0),
        ranks=len(rank_bytes),
        rank_bytes=tuple(rank_bytes),
        imbalance=max(rank_bytes) * len(rank_bytes) / size_bytes if size_bytes else None,
        parts=parts,
    )
    return inspection.model_copy(update={"warnings": tuple(findings(inspection, saves, entries))})


def _inspect_newest(folder: Path, checkpoints: Sequence[Found]) -> Inspection:
    """Reads metadata from the newest back, and no further than the first complete one."""
    passed_over: list[Found] = []
    reasons: list[str] = []
    for found in reversed(checkpoints):
        try:
            inspection = _inspect(found)
        except InputError as error:
            reasons.append(str(error))
        else:
            if inspection.complete:
                break
            problem = next(w.message for w in inspection.warnings if w.code == "incomplete")
            reasons.append(f"{found.path}: {problem}")
        passed_over.append(found)
    else:
        raise InputError(f"no checkpoint in {folder} is complete. The newest: {reasons[0]}")

    listed = tuple(
        Listed(
            name=other.path.name,
            step=other.step,
            status="complete"
            if other is found
            else "incomplete"
            if other in passed_over or other.saved_at is None
            else "unchecked",
        )
        for other in checkpoints
    )
    warnings = list(inspection.warnings)
    if passed_over:
        names = some([other.path.name for other in passed_over])
        message = (
            f"newer than {found.path.name}, but unfinished or damaged: {names}. A trainer that "
            "takes the highest step would fail to resume. Unless a save is under way, move what "
            "is named here away."
        )
        warnings.insert(0, Notice(code="newest-incomplete", message=message))
    interval_steps, between_saves_s = interval_of(list(checkpoints))
    return inspection.model_copy(
        update={
            "checkpoints": listed,
            "interval_steps": interval_steps,
            "between_saves_s": between_saves_s,
            "warnings": tuple(warnings),
        }
    )
