"""A search for groups of rows that hide one another from every distance."""

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._kernels.projections import largest_outlyingness
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.robust.splits import larger_sides
from sigmahat.matrix import Gram

# The share of variance between the sides of a cut is 0.62 in much normal data.
_CLEAN_SPLIT = 0.82


def outlyingness(Z: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return Stahel-Donoho outlyingness, and a mask of any group that splits off.

    It is the largest along the principal axes and the four directions that best cut
    off a group: at 0.4 standard deviations for a large one, and at 1.5 for a small.
    """
    n = len(Z)
    centred = Z - np.full(n, 1 / n) @ Z
    values, vectors = Gram(centred).spectrum()
    white = (vectors * np.sqrt(n / values)).T @ centred.T
    # The search starts from the first rows: these, whatever order the table is in.
    by_norm = (-np.vecdot(white.T, white.T)).argsort()
    order = by_norm[np.argsort(np.arange(n) % (1 + n // 32), kind="stable")]
    ordered, axes = white.take(order, axis=1).astype(np.float32), centred[order]
    sides = larger_sides(ordered, 4, axes, (0.4, 1.5), steps=(5, 2))
    directions = sides @ ordered.T

    projections = plain(np.concatenate([directions @ white, white]))
    sizes, covered = np.zeros(n), int(0.65 * n) + 1
    largest_outlyingness(projections, np.sort(projections), covered, sizes)

    group, size = np.zeros(n, bool), np.count_nonzero(sides[0])
    if directions[0] @ directions[0] > _CLEAN_SPLIT * size * (n - size):
        group[order] = ~sides[0]
    return sizes, group
