"""A graphical lasso, split into independent blocks and put together again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sigmahat._kernels.jit import plain
from sigmahat._kernels.screening import join_components
from sigmahat._support.checks import check_memory, check_varying, within
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.estimators.precision.descent import descend
from sigmahat.estimators.precision.newton import newton
from sigmahat.estimators.precision.problem import Box, Solution, Stopping, Weights
from sigmahat.matrix import Scatter, Sparse
from sigmahat.matrix.cholesky import Cholesky

SOLVERS = {"cd": descend, "quic": newton}
_BYTES_PER_ENTRY = {"cd": 24, "quic": 96}

_ENTRIES_PER_STRIP = 4_000_000
# Smaller components are solved several at a time, to share the cost of setting up.
_SMALLEST_BLOCK = 48
# Up to this width, the sweeps that make each entry accurate take milliseconds.
_WIDEST_POLISHED = 100


class Fit(NamedTuple):
    """A `Solution`, and its objective without the log-determinant."""

    precision: csr_array
    gap: float
    n_iter: int
    cost: float


def solve_path(
    S: Scatter,
    weights: Weights,
    alphas: FloatArray,
    solver: str,
    tol: float,
    max_iter: int,
) -> list[Fit]:
    """Solve at each of the descending `alphas`, to a gap of `tol` per variable."""
    variances = S.diagonal()
    check_varying(variances + alphas[-1] * weights.diagonal)
    aim = min(tol, max(0.1 * tol**2, 1e-14)) if S.size <= _WIDEST_POLISHED else tol
    least = weights.pairs if alphas[-1] == 1 else alphas[-1] * weights.pairs  # no copy
    alone, blocks = _split(S, least)
    widest = max(map(len, blocks), default=0)
    check_memory(
        _BYTES_PER_ENTRY[solver] * widest**2,
        f"At alpha = {alphas[-1]:.3g}, a connected block of {widest:,} variables",
        "Give a larger alpha",
    )
    parts = [
        _solve_block(S, weights, columns, alphas, solver, Stopping(aim, tol, max_iter))
        for columns in blocks
    ]
    if len(alone):
        inverses = 1 / (variances[alone] + alphas[:, None] * weights.diagonal[alone])
        cells = np.arange(len(alone)), np.arange(len(alone) + 1)
        parts.append(
            [Fit(csr_array((row, *cells)), 0.0, 0, len(row)) for row in inverses]
        )
        blocks.append(alone)
    return [_join(fits, blocks) for fits in zip(*parts, strict=True)]


def strips(S: Scatter) -> Iterator[tuple[slice, FloatArray]]:
    """Yield runs of rows of S, each at least as far as its diagonal."""
    height = max(1, _ENTRIES_PER_STRIP // S.size)
    for first in range(0, S.size, height):
        rows = slice(first, min(first + height, S.size))
        yield rows, S.block(rows, slice(rows.stop))


def _split(S: Scatter, penalty: FloatArray) -> tuple[IntArray, list[IntArray]]:
    """Return the variables with no edge, and blocks that no edge runs between.

    The solution has the same connected components as ``abs(S) > penalty``.
    """
    labels = np.arange(S.size)
    for rows, entries in strips(S):
        bars = penalty if len(penalty) == 1 else penalty[rows]
        join_components(plain(entries), rows.start, bars, labels)
    sizes = np.bincount(labels)[labels]
    order = np.lexsort((labels, -sizes))[: np.count_nonzero(sizes > 1)]
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    cuts = starts[np.diff(starts // _SMALLEST_BLOCK, prepend=-1) > 0]
    blocks = [np.sort(columns) for columns in np.split(order, cuts)[1:]]
    return np.flatnonzero(sizes == 1), blocks


def _solve_block(
    S: Scatter,
    weights: Weights,
    columns: IntArray,
    alphas: FloatArray,
    solver: str,
    stopping: Stopping,
) -> list[Fit]:
    matrix = (S if len(columns) == S.size else S.marginal(columns)).to_dense()
    pairs, ridge = weights.pairs[:, columns], weights.diagonal[columns]
    pairs = pairs if len(pairs) == 1 else pairs[columns]
    # The solvers' tolerances assume variances near 1, as correlations already have.
    variances = matrix.diagonal() + alphas[-1] * ridge
    rescale = not 0.25 <= variances.min() <= variances.max() <= 4
    if rescale:
        factors = variances**-0.5
        outer = np.outer(factors, factors)
        matrix, pairs, ridge = matrix * outer, pairs * outer, ridge / variances
    matrix = plain(matrix)

    def box(alpha: float) -> Box:
        variances = matrix.diagonal() + alpha * ridge
        # No entry is this far from a definite W, so larger penalties act alike.
        return Box(matrix, plain(np.minimum(alpha * pairs, 1e30)), variances)

    positive = [float(alpha) for alpha in alphas if alpha > 0]
    with within(None, columns):
        solutions = list(SOLVERS[solver](map(box, positive), positive, stopping))
        for _ in alphas[len(positive) :]:
            solutions.append(Solution(csr_array(Cholesky.of(matrix).inverse()), 0.0, 0))
    fits = []
    for alpha, (precision, gap, n_iter) in zip(alphas, solutions, strict=True):
        cost = box(alpha).cost(precision)
        if rescale:
            precision = Sparse(precision).scaled(factors).matrix
        fits.append(Fit(precision, gap, n_iter, cost))
    return fits


def _join(fits: tuple[Fit, ...], blocks: list[IntArray]) -> Fit:
    """Put together the fits of the blocks."""
    if len(fits) == 1:
        return fits[0]
    parts, gaps, n_iters, costs = zip(*fits, strict=True)
    values = np.concatenate([part.data for part in parts])
    columns = [block[part.indices] for block, part in zip(blocks, parts, strict=True)]
    starts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]).cumsum()
    stacked = csr_array(
        (values, np.concatenate(columns), starts), (len(starts) - 1,) * 2
    )
    precision = stacked[np.concatenate(blocks).argsort()]
    return Fit(precision, sum(gaps), max(n_iters), sum(costs))
