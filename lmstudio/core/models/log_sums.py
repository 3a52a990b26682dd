"""Sum the logarithms of probabilities, by multiplying them and taking one logarithm for many."""

import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.runtime.kernels import kernel

_MIN_PRODUCT, _MAX_PRODUCT = 1e-280, 1e280


@kernel
def sum_log10(probabilities: FloatArray, starts: IntArray) -> FloatArray:
    """Return the sum of log10 of probabilities[starts[i]:starts[i + 1]], for each i."""
    totals = np.empty(len(starts) - 1)
    for segment in range(len(totals)):
        total, product = 0.0, 1.0
        for probability in probabilities[starts[segment] : starts[segment + 1]]:
            if _MIN_PRODUCT < product * probability < _MAX_PRODUCT:
                product *= probability
            else:
                total, product = total + np.log10(product), probability
        totals[segment] = total + np.log10(product)
    return totals
