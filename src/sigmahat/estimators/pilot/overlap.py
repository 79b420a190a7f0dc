"""What a pairwise estimator does with pairs of columns that barely meet."""

from collections.abc import Iterable

import numpy as np

from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix.gaps import count_empty
from sigmahat.matrix.moments import kish

# Among more short columns than this, the pairs that never meet are too many to list.
_MOST_COMPARED = 1000


def least_overlap(n_rows: int) -> int:
    """Return the shared rows that a correlation needs: 10, or less in a short table."""
    return min(10, max(3, n_rows // 2))


def shared_rows(X: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the effective number of rows in which each pair has both values."""
    observed = (~np.isnan(X)).astype(np.float64)
    if weights is None:
        return observed.T @ observed
    weighted = observed * weights[:, None]
    roots = observed * np.sqrt(weights)[:, None]
    return kish(roots.T @ roots, weighted.T @ weighted)


def note_thin_pairs(
    X: FloatArray, counts: FloatArray | None = None
) -> tuple[Note, ...]:
    """Name the pairs whose correlation a likelihood fit has barely seen.

    `counts` are the numbers of values in the columns, if they are known.
    """
    lacking = count_empty(X) if counts is None else len(X) - counts
    least = least_overlap(len(X))
    columns = np.flatnonzero(len(X) - lacking - lacking.max() < least)
    if not 1 < len(columns) <= _MOST_COMPARED:
        return ()
    observed = (~np.isnan(X[:, columns])).astype(np.float32)
    shared = observed.T @ observed
    thin = np.triu(shared < least, 1)
    if not thin.any():
        return ()
    fewest = int(shared[thin].min())
    text = (
        "Inferred the correlation of {pairs} through other columns: there are too "
        f"few shared rows (as few as {fewest})."
    )
    pairs = columns[np.argwhere(thin)]
    return (Note("thin_pairs", text, columns=pairs, fewest_shared_rows=fewest),)


def pair_noise(shared: FloatArray, efficiency: FloatArray | float = 1.0) -> FloatArray:
    """Return the `noise` of `repair`, for correlations on these shared rows.

    It comes from the rows that only one of the pair has, and from any inefficiency.
    """
    counts = shared.diagonal()
    rows = shared.clip(least_overlap(int(counts.max())))  # others were filled in
    return (1 / (efficiency * rows) - 1 / np.maximum.outer(counts, counts)).clip(0)


def fill_thin_pairs(
    correlation: FloatArray, shared: FloatArray, n_rows: int, varying: BoolArray
) -> tuple[Note, ...]:
    """Give the mean correlation, in place, to pairs that are NaN or share few rows.

    Pairs with a column that is not `varying` have a covariance of 0 whatever
    their correlation, and go unmentioned.
    """
    least = least_overlap(n_rows)
    thin = (shared < least) | np.isnan(correlation)
    if not thin.any():
        np.fill_diagonal(correlation, 1.0)
        return ()
    usable = np.triu(~thin, 1)
    mean = float(correlation[usable].mean()) if usable.any() else 0.0
    correlation[thin] = mean
    np.fill_diagonal(correlation, 1.0)
    filled = np.triu(thin & np.outer(varying, varying), 1)
    if not filled.any():
        return ()
    fewest = int(shared[filled].min())
    note = Note(
        "thin_pairs",
        f"Filled in the mean correlation, {mean:.3g}, for {{pairs}}: too few shared "
        f"rows (as few as {fewest}; {least} are needed) or no variation on them.",
        columns=np.argwhere(filled),
        value=mean,
        fewest_shared_rows=fewest,
    )
    return (note,)


def thin_pairs(notes: Iterable[Note], p: int) -> BoolArray:
    """Return which pairs of p columns the notes call too thin to estimate."""
    thin = np.zeros((p, p), bool)
    for note in notes:
        if note.kind == "thin_pairs":
            thin[tuple(note.columns.T)] = thin[tuple(note.columns.T[::-1])] = True
    return thin
