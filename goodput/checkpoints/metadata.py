"""One DCP folder's metadata: its entries, and whether its data files are all there."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from goodput.errors import InputError, quoted
from goodput.spelling import format_size

MAX_BYTES = 4_000_000_000
"""About 20 million shards, at 190 bytes each."""

_METADATA = re.compile(r"(__\d+)?\.metadata")
_OF_RANK = re.compile(r"__(\d{1,6})(?:_\d+\.distcp|\.metadata)")


@dataclass(frozen=True)
class Entry:
    """One value of the flattened state dict. Only a tensor has a `dtype`."""

    key: str
    size_bytes: int
    dtype: str | None = None
    elements: int = 0
    shards: int = 0


@dataclass(frozen=True)
class DataFile:
    """A file that the metadata points into."""

    path: Path
    rank: int | None
    size_bytes: int
    shards: int


@dataclass(frozen=True)
class Metadata:
    """What one `dcp.save` wrote."""

    entries: tuple[Entry, ...]
    files: tuple[DataFile, ...]
    ranks: int
    problems: tuple[str, ...]
    """Why it would not load."""
    rewritten: tuple[str, ...]
    """Data files that changed well after the metadata was written."""
    names: frozenset[str]
    """What torch would import to read it."""


def metadata_files(folder: Path) -> list[Path]:
    """`.metadata`, or else the per-rank files of a save without collectives."""
    if (folder / ".metadata").is_file():
        return [folder / ".metadata"]
    return sorted(p for p in folder.iterdir() if _METADATA.fullmatch(p.name) and p.is_file())


def is_dcp_file(path: Path) -> bool:
    """Whether DCP wrote it."""
    return path.suffix == ".distcp" or bool(_METADATA.fullmatch(path.name.removesuffix(".tmp")))


def read_metadata(folder: Path) -> Metadata:
    """Read the folder's metadata, and hold it against the files. No data file is opened."""
    paths = metadata_files(folder)
    if not paths:
        raise InputError(
            f"{folder} has no .metadata, so its save never finished and it cannot be loaded. Use "
            "an earlier checkpoint. If this is a copy, check that hidden files were copied too."
        )
    summaries = [_summary(path) for path in paths]
    entries: dict[str, Entry] = {}
    for record in (record for summary in summaries for record in summary["entries"]):
        if earlier := entries.get(record["key"]):
            record["size_bytes"] += earlier.size_bytes
            record["shards"] = record.get("shards", 0) + earlier.shards
        entries[record["key"]] = Entry(**record)

    ranks = {rank for path in folder.iterdir() if (rank := _rank(path.name)) is not None}
    problems, rewritten, files = [], [], []
    if paths[0].name != ".metadata":
        unfinished = set(range(max(ranks, default=0) + 1)) - {_rank(path.name) for path in paths}
        problems += [f"__{rank}.metadata is missing" for rank in sorted(unfinished)]
    written = max(path.stat().st_mtime for path in paths)
    for name, record in (item for summary in summaries for item in summary["files"].items()):
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not name.isprintable():
            raise InputError(f"{paths[0]} points outside its folder, to {quoted(name)}. Check it.")
        path = folder / name
        files.append(DataFile(path, _rank(name), record["size_bytes"], record["shards"]))
        if not path.is_file():
            problems.append(f"{name} is missing")
        elif (status := path.stat()).st_size < record["end"]:
            problems.append(f"{name} has {status.st_size:,} of its {record['end']:,} bytes")
        elif status.st_mtime > written + 60:  # Clocks differ between a file system's nodes.
            rewritten.append(name)
    ranks |= {file.rank for file in files if file.rank is not None}
    return Metadata(
        entries=tuple(entries.values()),
        files=tuple(files),
        ranks=max(ranks, default=0) + 1,
        problems=tuple(problems),
        rewritten=tuple(rewritten),
        names=frozenset(name for summary in summaries for name in summary["names"]),
    )


def _rank(name: str) -> int | None:
    match = _OF_RANK.fullmatch(name)
    return int(match[1]) if match else None


def _summary(path: Path) -> dict[str, Any]:
    with path.open("rb"):  # So that a refusal to read is reported as one.
        size_bytes = path.stat().st_size
    if size_bytes > MAX_BYTES:
        raise InputError(
            f"{path} is larger than {format_size(MAX_BYTES)}, the limit for DCP metadata. Check "
            "that it is the one you meant."
        )
    memory_bytes, cpu_s = 512_000_000 + 25 * size_bytes, 2 + size_bytes // 1_000_000
    reader = [sys.executable, "-I", "-S", str(Path(__file__).with_name("unpickling.py"))]
    summary: dict[str, Any] = {"problem": "it is nested too deep, or takes too long to read"}
    try:
        done = subprocess.run(
            [*reader, str(path), str(memory_bytes), str(cpu_s)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60 + 10 * cpu_s,
        )
    except subprocess.TimeoutExpired:
        pass
    else:
        if done.returncode == 0:
            summary = json.loads(done.stdout)
    if "problem" in summary:
        raise InputError(
            f"{path} cannot be read as DCP metadata: {summary['problem']}. Use an earlier "
            "checkpoint."
        )
    return summary
