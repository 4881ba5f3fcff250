"""Whether a restored state is the saved one, bit for bit, without keeping a second copy."""

import torch
from torch.distributed.tensor import DTensor

from goodput.errors import RunError

from .trainer import State, local, tensors_in
from .world import World

Checksums = dict[str, list[float]]


def checksums(state: State, world: World) -> Checksums:
    """Two sums of each tensor's bits, weighted by row and by column, and the learning rates.

    A shard's rows are weighted by their place in the whole tensor, so the sums do not depend on
    the number of ranks. The weights are odd, so a change to any one element changes both.
    """
    names, sums = [], []
    for name, tensor in tensors_in(state):
        sharded = isinstance(tensor, DTensor)
        first_row = world.rank * -(-tensor.shape[0] // world.ranks) if sharded else 0
        names.append(name)
        sums.append(_sums(local(tensor), first_row))
    own = torch.stack(sums)
    is_shard = torch.tensor([[isinstance(tensor, DTensor)] for _, tensor in tensors_in(state)])
    whole = torch.where(is_shard, world.summed(own * is_shard), own)
    rates = [group["lr"] for group in state.get("optimizer", {}).get("param_groups", ())]
    return dict(zip(names, whole.tolist(), strict=True)) | {"learning rate": rates}


def verify(state: State, saved: Checksums, world: World) -> None:
    """End the run unless `state` has the checksums that were saved."""
    restored = checksums(state, world)
    if wrong := sorted(
        k for k in saved.keys() | restored.keys() if saved.get(k) != restored.get(k)
    ):
        raise RunError(
            f"what was restored differs from what was saved, in {len(wrong)} of {len(saved)} "
            f"values, such as {wrong[0]}. Do not trust checkpoints there until you know why."
        )


def _sums(tensor: torch.Tensor, first_row: int) -> torch.Tensor:
    if not tensor.numel():
        return torch.zeros(2, dtype=torch.int64)
    bits = tensor.reshape(tensor.shape[0] if tensor.ndim else 1, -1).view(torch.int32)
    rows = torch.arange(first_row, first_row + bits.shape[0], device=bits.device)
    columns = torch.arange(bits.shape[1], device=bits.device)
    wide = bits.long()
    by_row, by_column = wide.sum(1) * (2 * rows + 1), wide.sum(0) * (2 * columns + 1)
    return torch.stack([by_row.sum(), by_column.sum()]).cpu()
