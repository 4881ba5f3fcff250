"""From what the user asked for to what will be measured."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from goodput.calibrating.machine import Gpu
from goodput.calibrating.places import Place
from goodput.calibrating.protocol import STUDIES, Case, Device, Study
from goodput.calibrating.seat import Seat
from goodput.errors import InputError, located, quoted, suggest
from goodput.formats.base import Model, validate
from goodput.formats.calibration import Sharding
from goodput.formats.fields import MODES, ModeName, PositiveCount, PositiveDuration, Size
from goodput.formats.scenario import DEFAULT_BYTES_PER_PARAMETER
from goodput.spelling import counted, format_size

DEFAULT_CPU_RANKS = 2
DEFAULT_CPU_BYTES = 256e6
DEFAULT_BYTES_PER_GPU = 2e9
MIN_BYTES_PER_RANK = 1e6
MAX_RANKS_PER_NODE = 64
MAX_REPEATS = 100
MAX_LAYERS = 512
_TENSORS_PER_LAYER = 36
"""Nine parameters, each with two moments and a step count."""
_MODE_ORDER: tuple[ModeName, ...] = (
    "dcp-sync",
    "dcp-async-thread",
    "dcp-async-pinned",
    "torch-save",
    "dcp-async-process",
)
"""The most telling for their time first, since a budget cuts from the end."""

_Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


def _listed(value: Any) -> Any:
    parts = [value] if isinstance(value, str | os.PathLike) else value
    return [os.fspath(part) for part in parts]


def _names(value: Any) -> list[str]:
    names = ",".join(_listed(value)).lower().replace("_", "-").replace(",", " ").split()
    for name in names:
        if name not in (*MODES, *STUDIES):
            raise InputError(f"{quoted(name)} is unknown. {suggest(name, (*MODES, *STUDIES))}")
    if not set(names) & set(MODES):
        raise InputError(f"name at least one mode: {', '.join(MODES)}.")
    return names


class Request(Model):
    """The flags of `goodput calibrate`."""

    path: Annotated[tuple[str, ...], BeforeValidator(_listed)]
    size: Size | None = None
    ranks: PositiveCount | None = Field(None, le=MAX_RANKS_PER_NODE)
    like: Annotated[str, BeforeValidator(os.fspath)] | None = None
    parameters: PositiveCount | None = None
    gpus: PositiveCount | None = None
    gpus_per_node: PositiveCount | None = None
    only: Annotated[tuple[str, ...], BeforeValidator(_names)] = (*MODES, *STUDIES)
    repeats: PositiveCount = Field(3, le=MAX_REPEATS)
    budget: PositiveDuration | None = None
    device: Annotated[Device, _Lower] | None = None
    sharding: Annotated[Sharding, _Lower] = "fsdp2"

    @classmethod
    def of(cls, **flags: Any) -> Self:
        """Validate flags, with errors that name them."""
        return validate(cls, flags, {key: f"--{key.replace('_', '-')}" for key in cls.model_fields})

    @property
    def modes(self) -> list[ModeName]:
        """The modes that were asked for."""
        return [mode for mode in _MODE_ORDER if mode in self.only]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sizes = [f"--{key}" for key in ("size", "like", "parameters") if getattr(self, key)]
        if len(sizes) > 1:
            raise InputError(f"{' and '.join(sizes)} each set the size. Keep one.")
        if self.parameters and not self.gpus:
            raise InputError("--parameters needs --gpus, to find one node's share. Add it.")
        if (self.gpus or self.gpus_per_node) and not (self.like or self.parameters):
            raise InputError(
                "--gpus and --gpus-per-node describe the job of --parameters or --like. To choose "
                "how many GPUs measure, give --ranks."
            )
        return self


@dataclass(frozen=True)
class Setup:
    """The ranks and the state of one calibration."""

    device: Device
    gpu: Gpu | None
    nodes: int
    ranks_per_node: int
    sharding: Sharding
    size_bytes: int
    layers: int

    @property
    def ranks(self) -> int:
        """Over all nodes."""
        return self.nodes * self.ranks_per_node

    @property
    def held_bytes(self) -> float:
        """The state in one rank's memory."""
        return self.size_bytes / (self.ranks if self.sharding == "fsdp2" else 1)

    def __str__(self) -> str:
        ranks = counted(self.ranks, "GPU" if self.gpu else "CPU rank")
        return f"{ranks} with {format_size(self.size_bytes)} of state"


def choose_ranks(request: Request, seat: Seat, gpus: Sequence[Gpu]) -> int:
    """The ranks on each node: every GPU, unless asked otherwise."""
    if request.device == "cuda" and not gpus:
        raise InputError(
            "--device cuda: torch finds no GPU with NCCL here. Check CUDA_VISIBLE_DEVICES and "
            "that torch is a CUDA build, or give --device cpu."
        )
    if seat.ranks_per_node and request.ranks not in (None, seat.ranks_per_node):
        raise InputError(
            f"--ranks {request.ranks} differs from torchrun's {seat.ranks_per_node}. Leave it out."
        )
    ranks = seat.ranks_per_node or request.ranks or len(gpus) or DEFAULT_CPU_RANKS
    if gpus and ranks > len(gpus):
        raise InputError(
            f"{ranks} ranks on a node need a GPU each, and this one has {len(gpus)}. Give fewer, "
            "or --device cpu."
        )
    return ranks


def set_up(request: Request, nodes: int, ranks_per_node: int, gpus: Sequence[Gpu]) -> Setup:
    """Work out the state's size and depth."""
    ranks = nodes * ranks_per_node
    holders = ranks if request.sharding == "fsdp2" else 1
    layers = None
    if request.like or request.parameters:
        size_bytes, job_gpus, layers = _job(request)
        if request.sharding == "fsdp2":
            gpus_per_node = request.gpus_per_node or len(gpus) or 8
            job_nodes = -(-job_gpus // gpus_per_node)
            size_bytes *= min(nodes, job_nodes) / job_nodes
    else:
        default = DEFAULT_BYTES_PER_GPU * holders if gpus else DEFAULT_CPU_BYTES * nodes
        size_bytes = request.size or default
    if size_bytes < MIN_BYTES_PER_RANK * ranks:
        raise InputError(
            f"a state of {format_size(size_bytes)} is too small to time on "
            f"{counted(ranks, 'rank')}. Give --size {format_size(MIN_BYTES_PER_RANK * ranks)} or "
            "more."
        )
    # By default a layer for each 64 MB that a rank holds, which keeps the tensors a real size.
    layers = layers or min(max(round(size_bytes / holders / 64e6), 2), 32)
    return Setup(
        device="cuda" if gpus else "cpu",
        gpu=gpus[0] if gpus else None,
        nodes=nodes,
        ranks_per_node=ranks_per_node,
        sharding=request.sharding,
        size_bytes=round(size_bytes),
        layers=min(layers, MAX_LAYERS),
    )


def _job(request: Request) -> tuple[float, int, int]:
    """The job's checkpoint size, its GPUs, and the layers that give its tensor count."""
    if request.like:
        from goodput.checkpoints import inspect_checkpoint

        with located("--like"):
            found = inspect_checkpoint(request.like)
        layers = round(found.tensors_per_rank / _TENSORS_PER_LAYER)
        return found.size_bytes, request.gpus or found.ranks, max(layers, 1)
    assert request.parameters and request.gpus
    # P = 12 x layers x width^2, with a width of 128 x layers: 34 layers at 8B, 71 at 70B.
    layers = round((request.parameters / (12 * 128**2)) ** (1 / 3))
    return request.parameters * DEFAULT_BYTES_PER_PARAMETER, request.gpus, max(layers, 1)


def list_cases(request: Request, places: Sequence[Place]) -> list[Case]:
    """Every case that was asked for, the most important first."""

    def asked(*kinds: ModeName | Study, on: Sequence[Place] = places) -> list[Case]:
        return [Case(kind=k, target=place.name) for k in kinds if k in request.only for place in on]

    cases = asked(*_MODE_ORDER, "sweep")
    # A restart is the same whatever it loads from, so once is enough; all nodes share a store.
    restart_on = next((place for place in places if place.survives == "cluster"), places[0])
    for place in places:
        restarts = asked("restart", on=[place]) if place is restart_on else []
        if restores := restarts + asked("fewer-ranks", on=[place]):
            cases += [Case(kind="prepare", target=place.name), *restores]
    return cases + asked("writers", "reads")
