"""What `goodput inspect` reports."""

from typing import Literal

from goodput.checkpoints.parts import PARTS
from goodput.formats.base import Document, Model, Notice
from goodput.plaintext import labelled, table
from goodput.spelling import counted, format_duration, format_size


class Part(Model):
    """One part of the training state."""

    present: bool
    size_bytes: int
    """In DCP's files."""
    tensors: int
    file: str | None
    """A file beside DCP's that holds it."""


class Listed(Model):
    """One checkpoint in a folder of them."""

    name: str
    step: int | None
    status: Literal["complete", "incomplete", "unchecked"]
    """`unchecked`: older than the newest complete one. It has metadata, which was not read."""


class Inspection(Document):
    """A checkpoint's size and contents. For a folder of them, the newest complete one's."""

    KIND = "inspection"

    path: str
    step: int | None
    """From the folder's name."""
    complete: bool
    """Whether every data file is there at its full length. Their contents are not read."""
    size_bytes: int
    """Of DCP's data files."""
    parameters: int | None
    """Elements of the model's tensors: buffers count, and tied weights count once per name."""
    bytes_per_parameter: float | None
    tensors: int
    tensors_per_rank: int
    """The most shards and other values that one rank wrote."""
    ranks: int
    rank_bytes: tuple[int, ...]
    """What each rank wrote."""
    imbalance: float | None
    """The largest of those over their mean."""
    parts: dict[str, Part]
    checkpoints: tuple[Listed, ...] = ()
    """Oldest first, where a folder of checkpoints was given."""
    interval_steps: int | None = None
    between_saves_s: float | None = None
    """Wall time, from the files' dates. Unlike an interval, it includes saving."""
    warnings: tuple[Notice, ...] = ()

    def __repr__(self) -> str:
        return f"Inspection({self.path!r}, {format_size(self.size_bytes)}, {self._state})"

    def __str__(self) -> str:
        size = f"{format_size(self.size_bytes)} in {counted(self.tensors, 'tensor')}"
        rows = [("Checkpoint", f"{self.path}: {self._state}"), ("Size", size)]
        if self.parameters:
            each = f"{self.bytes_per_parameter:.1f} bytes each"
            rows.append(("Parameters", f"{self.parameters:,}, at {each}"))
        shards = counted(self.ranks, "rank")
        if self.ranks > 1 and self.imbalance:
            low, high = format_size(min(self.rank_bytes)), format_size(max(self.rank_bytes))
            shards += f" wrote {low} to {high} each; the most is {self.imbalance:.2f}x the mean"
        rows.append(("Shards", shards))
        if self.checkpoints:
            rows += self._folder_rows()
        basis = "Metadata and file sizes; no tensor was read. Parts are told by their names."
        lines = [("Part", "Size", "Share", "Tensors")]
        lines += [self._line(name, part) for name, part in self.parts.items()]
        return f"{labelled(rows, 12)}\n\n{table(lines)}\n\n{labelled([('Basis', basis)], 12)}"

    @property
    def _state(self) -> str:
        return "complete" if self.complete else "incomplete"

    def _folder_rows(self) -> list[tuple[str, str]]:
        folder = counted(len(self.checkpoints), "checkpoint")
        if incomplete := sum(listed.status == "incomplete" for listed in self.checkpoints):
            folder += f", {incomplete} incomplete"
        if self.complete:
            folder += "; this is the newest complete one"
        interval = "unknown: it takes two regular saves with steps in their names"
        if self.interval_steps:
            interval = counted(self.interval_steps, "step")
        if self.between_saves_s:
            interval += f"; saves are {format_duration(self.between_saves_s)} apart by file dates"
        return [("Folder", folder), ("Interval", interval)]

    def _line(self, name: str, part: Part) -> tuple[str, str, str, str]:
        if not part.size_bytes:
            absent = "none" if name == "other" else "missing"
            return PARTS[name], f"in {part.file[:36]}" if part.file else absent, "", ""
        share = f"{part.size_bytes / self.size_bytes:.1%}"
        return PARTS[name], format_size(part.size_bytes), share, f"{part.tensors:,}"
