"""Warnings about a checkpoint: what a resume would lack, and what would stop it loading."""

import re
from collections.abc import Iterator, Mapping, Sequence

from goodput.checkpoints.inspection import Inspection
from goodput.checkpoints.metadata import Entry, Metadata
from goodput.checkpoints.parts import PARTS
from goodput.formats.base import Notice
from goodput.spelling import format_size

_WITHOUT = {
    "model": "There are no weights to resume from, and the parameters cannot be counted. Inspect "
    "the folder that holds the whole checkpoint.",
    "optimizer": "A resume would start its moments from zero. Save what get_state_dict(model, "
    "optimizer) returns.",
    "scheduler": "A resume would start the learning rate's schedule again, unless the trainer "
    "works it out from the step. Save scheduler.state_dict().",
    "random_state": "A resume would draw other dropout masks and augmentations, so the run could "
    "not be reproduced. Save each rank's generators under a key of its own.",
    "loader": "A resume would train on the same data again, unless the trainer skips ahead by the "
    "step. Save the state of a StatefulDataLoader.",
}
_EXPECTED_NAMES = re.compile(
    r"torch\.(distributed\.checkpoint\.(metadata|filesystem|planner)\.[A-Z_]\w+"
    r"|serialization\._get_layout|(b?float|u?int|complex|qu?int|bits)\d\w*|bool)"
    r"|pathlib\.(_local\.)?\w*Path|collections\.defaultdict|builtins\.(list|set|frozenset)"
)
_UNEVEN = 1.5
_UNEVEN_FROM_BYTES = 50_000_000


def findings(
    inspection: Inspection, saves: Sequence[Metadata], entries: Mapping[str, Sequence[Entry]]
) -> Iterator[Notice]:
    """The warnings for one checkpoint, gravest first."""
    yield from _about_files(saves)
    for name, consequence in _WITHOUT.items():
        if not inspection.parts[name].present:
            yield Notice(
                code=f"no-{name.replace('_', '-')}",
                message=f"no key or file is named like the {PARTS[name]}. {consequence}",
            )
    optimizer = entries["optimizer"]
    if optimizer and not any(entry.elements > 1 for entry in optimizer):
        weights_bytes = inspection.parts["model"].size_bytes
        if inspection.parts["optimizer"].size_bytes < weights_bytes / 2:  # Else moments as bytes.
            yield Notice(
                code="empty-optimizer",
                message="the optimizer has settings but no moments, so a resume would start them "
                "from zero. That is right for plain SGD; otherwise save it after its first step.",
            )
    # DCP keeps one value per key, whatever the other ranks hold under it.
    shared = [e for e in entries["random_state"] if e.dtype == "uint8" and e.shards == 1]
    if shared and inspection.ranks > len(shared) and not any(_numbered(e.key) for e in shared):
        yield Notice(
            code="shared-random-state",
            message=f"{inspection.ranks} ranks saved their random state under one key, "
            f"{shared[0].key}, so a resume would give all of them one rank's. Put the rank in the "
            "key.",
        )
    most = max(inspection.rank_bytes)
    if inspection.imbalance and inspection.imbalance > _UNEVEN and most > _UNEVEN_FROM_BYTES:
        yield Notice(
            code="uneven-shards",
            message=f"rank {inspection.rank_bytes.index(most)} wrote {format_size(most)}, "
            f"{inspection.imbalance:.1f}x the mean, and a save lasts as long as its slowest rank. "
            "Shard the largest tensors, or spread the replicated ones over the ranks.",
        )


def some(items: Sequence[str]) -> str:
    """The first few of `items`, and how many more there are."""
    return ", ".join(items[:3]) + (f" and {len(items) - 3:,} more" if len(items) > 3 else "")


def _about_files(saves: Sequence[Metadata]) -> Iterator[Notice]:
    names = sorted({n for save in saves for n in save.names if not _EXPECTED_NAMES.fullmatch(n)})
    if names:
        yield Notice(
            code="foreign-code",
            message=f"the metadata names {some(names)}, which DCP does not write. Nothing was run "
            "here, but torch would import and call that on loading. Load this checkpoint only if "
            "you trust where it came from.",
        )
    if problems := [problem for save in saves for problem in save.problems]:
        yield Notice(
            code="incomplete",
            message=f"{some(problems)}, so this checkpoint would not load. Use an earlier one.",
        )
    if rewritten := [name for save in saves for name in save.rewritten]:
        yield Notice(
            code="rewritten",
            message=f"{some(rewritten)} changed over a minute after the metadata. Copying does "
            "that, but so does an unfinished save over this one, and such a mix can load without "
            "an error. Save each checkpoint to a new folder.",
        )


def _numbered(key: str) -> bool:
    return any(character.isdigit() for character in key)
