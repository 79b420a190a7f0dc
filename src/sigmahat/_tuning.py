"""The one tuner: folds, and the choice of a point on a path of fits."""

import numpy as np

from sigmahat._types import IntArray


def contiguous_folds(n_rows: int, n_folds: int) -> list[tuple[IntArray, IntArray]]:
    """Return (training rows, held-out rows) for runs of consecutive rows.

    Runs, unlike random folds, need no seed and stay honest on time series.
    """
    rows = np.arange(n_rows)
    folds = np.array_split(rows, min(n_folds, n_rows))
    return [(np.delete(rows, held_out), held_out) for held_out in folds]
