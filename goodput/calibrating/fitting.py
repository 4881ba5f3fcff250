"""time = fixed + a x bytes + b x tensors, fitted to a sweep and checked on a held-out size."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from goodput.formats.calibration import CostFit, SweepPoint

Timing = Literal["save_s", "load_s", "copy_s"]


def fit_sweep(sweep: Sequence[SweepPoint], timing: Timing) -> CostFit | None:
    """Fit without the held-out point, note how far that misses it, and then fit with it."""
    fitted = [point for point in sweep if not point.held_out]
    held_out = next((point for point in sweep if point.held_out), None)
    if held_out is None or len(fitted) < 3:
        return None
    predicted_s = _fit(fitted, timing, 0.0).predict_s(
        held_out.bytes_per_rank, held_out.tensors_per_rank
    )
    return _fit(sweep, timing, predicted_s / median(getattr(held_out, timing)) - 1)


def _fit(points: Sequence[SweepPoint], timing: Timing, held_out_error: float) -> CostFit:
    """Least squares of the relative error, as noise grows with the time, with no term below 0."""
    import numpy as np
    from scipy.optimize import nnls

    terms = np.array([(1.0, point.bytes_per_rank, point.tensors_per_rank) for point in points])
    times_s = np.array([median(getattr(point, timing)) for point in points])
    scales = terms.max(axis=0)
    weights, _ = nnls(terms / scales / times_s[:, None], np.ones(len(points)))
    fixed_s, per_byte_s, per_tensor_s = (weights / scales).tolist()
    return CostFit(
        fixed_s=fixed_s,
        per_byte_s=per_byte_s,
        per_tensor_s=per_tensor_s,
        held_out_error=held_out_error,
    )
