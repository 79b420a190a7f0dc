"""The leading eigenpairs of a table's cross-product, without the cross-product."""

import numpy as np

from sigmahat._support.products import product
from sigmahat._support.types import FloatArray
from sigmahat.matrix.gram import Gram


def leading_spectrum(
    root: FloatArray, count: int, near: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return `count` leading eigenpairs of ``root.T @ root``, or all that are not 0.

    From `near`, the vectors of a like table, one step of subspace iteration comes
    close. Without them, a table that is large both ways starts from random vectors
    (Halko, Martinsson and Tropp, 2011), for O(np count): the pairs that stand clear
    of the rest are then accurate, and the others a little low.
    """
    if min(root.shape) < (16 if near is None else 2) * count:
        return Gram(root).spectrum(count)
    if near is None:
        # Random mixtures of the rows do not depend on the order of the columns.
        mixing = np.random.default_rng(0).standard_normal((2 * count, len(root)))
        scores = product(root, product(mixing, root).T)
        near = np.linalg.qr(product(scores.T, root).T)[0]
    return Gram(product(np.linalg.qr(product(root, near))[0].T, root)).spectrum(count)
