"""How long a failed node is out."""

import math
from dataclasses import dataclass

import numpy as np

from goodput.failures.events import Floats


@dataclass(frozen=True)
class RepairTime:
    """Lognormal with this mean and median; fixed where the two are equal."""

    mean_s: float = 0.0
    median_s: float = 0.0

    def at(self, quantiles: Floats) -> Floats:
        """The times at these quantiles: median x exp(sigma z), sigma^2 = 2 ln(mean / median)."""
        if self.median_s >= self.mean_s:
            return np.full(len(quantiles), self.mean_s)
        from scipy.special import ndtri

        sigma = math.sqrt(2 * math.log(self.mean_s / self.median_s))
        return self.median_s * np.exp(sigma * ndtri(quantiles))
