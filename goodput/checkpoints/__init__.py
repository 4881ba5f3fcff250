"""What a PyTorch distributed checkpoint holds and lacks, read without torch."""

from goodput.checkpoints.inspecting import inspect_checkpoint
from goodput.checkpoints.inspection import Inspection

__all__ = ["Inspection", "inspect_checkpoint"]
