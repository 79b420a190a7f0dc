"""The first marks, in a table whose bad cells are so many as to hide each other."""

from dataclasses import replace

import numpy as np

from sigmahat._support.masks import count_by_row
from sigmahat._support.types import BoolArray
from sigmahat.outliers.cells.limits import FIRST_LIMIT
from sigmahat.outliers.cells.model import CellModel, most_cells
from sigmahat.outliers.rows.gaps import rough_law
from sigmahat.outliers.rows.reference import Reference


def unmasked(reference: Reference, mendable: BoolArray) -> Reference:
    """Refit without the far values, if they are many, and what else then stands out.

    No law with a variance has nearly as many values past 3 MADs as from 2 to 3. Cells
    are marked only in the rows that the column `mendable` allows.
    """
    sizes, p = np.abs(reference.values), len(reference.tied)
    far = sizes > FIRST_LIMIT
    count, counts = np.count_nonzero(far), count_by_row(far)
    many = count > max(8, far.size // 50, 0.75 * (np.count_nonzero(sizes > 2) - count))
    far &= mendable & _few(far)
    if not (many and far.any()) or reference.tied.any():
        return reference
    usual = counts <= most_cells(counts)
    law = rough_law(np.where(far, np.nan, reference.seen), usual, reference.nugget)
    fit = replace(reference.estimate, location=law.location, scatter=law.scatter)
    limits = np.full(p, FIRST_LIMIT)
    values = limits * np.sqrt(law.scatter.diagonal())
    model = CellModel(fit, None, np.inf, np.ones(p), limits, values)
    marked = np.zeros_like(far)
    marked[usual] = model.mark(reference.values[usual]).marked
    return reference.without(marked & _few(marked) & mendable, law)


def _few(marked: BoolArray) -> BoolArray:
    return (count_by_row(marked) <= max(1, marked.shape[1] // 2))[:, None]
