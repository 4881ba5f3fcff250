"""Whether the disk and memory will hold a calibration, found out before it starts."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from goodput.calibrating.machine import PROCESS_BYTES
from goodput.calibrating.places import IN_MEMORY, Place
from goodput.calibrating.request import Setup
from goodput.errors import InputError
from goodput.formats.fields import ModeName
from goodput.spelling import counted, format_size

_TRAINING = 2.0
"""The state, its gradients and working space, over the state. The sweep's models fit in it too."""
_COPY = {"cpu": 1.2, "cuda": 2.0}
"""A copy in host memory, over the state. torch rounds each pinned buffer up to a power of two."""
_SHARED_MEMORY = Path("/dev/shm")


def check_space(place: Place, folder: Path, setup: Setup) -> None:
    """There is one checkpoint on disk at a time."""
    share = 1 / setup.nodes if place.survives == "process" and setup.sharding == "fsdp2" else 1
    need_bytes = 1.1 * share * setup.size_bytes + 4e6
    if (free_bytes := shutil.disk_usage(folder).free) < need_bytes:
        raise InputError(
            f"{place.path} has {format_size(free_bytes)} free, and the calibration needs "
            f"{format_size(need_bytes)}. Free some space, or give a smaller --size."
        )


def check_memory(setup: Setup, places: Sequence[Place], free_bytes: float) -> None:
    """Refuse a state that could not even be trained and copied once."""
    if setup.gpu and (need_bytes := _TRAINING * setup.held_bytes) > setup.gpu.memory_bytes:
        raise InputError(
            f"training a state of {format_size(setup.size_bytes)} takes about "
            f"{format_size(need_bytes)} on each GPU, and these have "
            f"{format_size(setup.gpu.memory_bytes)}. Give a smaller --size."
        )
    if (need_bytes := _host_bytes(setup, places, "dcp-async-thread")) > free_bytes:
        raise InputError(
            f"a state of {format_size(setup.size_bytes)} on {counted(setup.ranks, 'rank')} takes "
            f"about {format_size(need_bytes)} of this node's memory, and "
            f"{format_size(free_bytes)} is free. Give a smaller --size, or fewer --ranks."
        )


def unfit_modes(setup: Setup, places: Sequence[Place], free_bytes: float) -> dict[str, str]:
    """The modes that cannot run here, each with the reason."""
    reasons: dict[str, str] = {}
    hungry: tuple[ModeName, ...] = ("torch-save", "dcp-async-process", "dcp-async-pinned")
    for mode in hungry:
        if (need_bytes := _host_bytes(setup, places, mode)) > free_bytes:
            reasons[mode] = (
                f"it takes about {format_size(need_bytes)} of memory, and "
                f"{format_size(free_bytes)} is free"
            )
    if _SHARED_MEMORY.is_dir():
        # Running out there is not an error but a SIGBUS. Docker's default is 64 MB.
        room_bytes = shutil.disk_usage(_SHARED_MEMORY).free
        need_bytes = 1.1 * setup.held_bytes * setup.ranks_per_node
        if need_bytes > room_bytes:
            reasons["dcp-async-process"] = reasons["dcp-async-pinned"] = (
                f"it takes {format_size(need_bytes)} in /dev/shm, which has "
                f"{format_size(room_bytes)} free (in Docker, raise --shm-size)"
            )
    if not setup.gpu:
        reasons["dcp-async-pinned"] = "pinned memory needs a GPU"
    return reasons


def _host_bytes(setup: Setup, places: Sequence[Place], mode: ModeName) -> float:
    node_bytes = setup.held_bytes * setup.ranks_per_node
    processes = 3 if mode in ("dcp-async-process", "dcp-async-pinned") else 2
    need_bytes = processes * setup.ranks_per_node * PROCESS_BYTES[setup.device]
    if mode == "torch-save":
        need_bytes += _COPY["cpu"] * setup.size_bytes
    else:
        need_bytes += _COPY[setup.device] * node_bytes
    if not setup.gpu:
        need_bytes += _TRAINING * node_bytes
    in_memory = sum(place.file_system in IN_MEMORY for place in places)
    return need_bytes + in_memory * setup.size_bytes / setup.nodes
