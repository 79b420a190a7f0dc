"""The graphical lasso by block coordinate descent on its dual."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.sparse import csr_array

from sigmahat._kernels import glasso as kernels
from sigmahat._kernels.lasso import make_room
from sigmahat._kernels.products import RealArray
from sigmahat._kernels.screening import is_dominant
from sigmahat._types import FloatArray
from sigmahat.exceptions import IndefiniteError, SingularError
from sigmahat.matrix.cholesky import Cholesky, to_correlation
from sigmahat.precision.problem import Box, Solution, Stopping

# Single precision halves the memory traffic, and certifies gaps down to about this.
_SINGLE_PRECISION_GAP = 1e-7
# Past this width, a factorisation costs more than the sweep that it could save.
_WIDEST_TESTED_START = 1024
_MOST_BOLD_SWEEPS = 60
_PATIENCE = 8


class Descent:
    """A point W of a box, and the regressions that gave it."""

    def __init__(self, box: Box, W: RealArray) -> None:
        self.box, self.W, self.n_sweeps = box, W, 0
        p = len(W)
        none = np.empty((p, 0), np.intp), np.empty((p, 0), W.dtype)
        self._fits = kernels.Regressions(np.zeros(p, np.intp), *none, np.ones(p))
        self._row = np.empty(p, W.dtype)
        self._assembled = np.arange(p + 1), np.arange(p), 1 / box.variances
        self._make_room(min(p, 96))

    def move_to(self, box: Box, ratio: float) -> None:
        """Shrink W into a box `ratio` times as large, which keeps it definite."""
        self.W -= box.S
        self.W *= ratio
        self.W += box.S
        np.fill_diagonal(self.W, box.variances)
        self.box, self.n_sweeps = box, 0

    def run(self, aim: float, most_sweeps: int, *, bold: bool) -> float:
        """Sweep until the duality gap is at most `aim`; return a bound on it.

        Bold sweeps are loose and over-relaxed, and so may lose definiteness. The
        bound holds if the precision is positive definite, which is left to check.
        """
        p, floor = len(self.W), 16 * float(np.finfo(self.W.dtype).eps)
        looseness = 0.3 if bold else 0.003
        tolerance = max(0.1 * looseness * max(self.box.least_penalty, 1e-5), floor)
        relaxation, changes = 1.0, []
        # The bound costs a third of a sweep, so wait until the change predicts success.
        gap_per_change = 0.01
        while len(changes) < most_sweeps:
            change = self._sweep(tolerance, relaxation)
            if not change < math.inf:
                return math.inf
            changes.append(change)
            if gap_per_change * change <= aim:
                residual = self._residual()
                if _gap_bound(residual) <= aim:
                    return _gap_bound(residual)
                gap_per_change = 0.4 * residual**2 / max(change, floor**2)
            if min(changes[:-_PATIENCE], default=math.inf) <= min(changes):
                break  # only rounding is left
            tolerance = max(min(tolerance, looseness * math.sqrt(change) / p), floor)
            if bold:
                slow = len(changes) > 1 and change > 0.02 * changes[-2]
                relaxation = max(relaxation, 1.3 if slow else 1.15)
        return _gap_bound(self._residual())

    def precision(self) -> csr_array:
        """Return the precision that the last bound was about."""
        starts, columns, values = self._assembled
        return csr_array((values, columns, starts), self.W.shape)

    def is_definite(self) -> bool:
        """Tell whether that precision is positive definite."""
        return (
            is_dominant(*self._assembled, np.ones(len(self.W)))
            or Cholesky.attempt(self.precision().toarray()) is not None
        )

    def _sweep(self, tolerance: float, relaxation: float) -> float:
        S, penalty, _ = self.box
        self.n_sweeps += 1
        row, total = 0, 0.0
        while True:
            work = self._fits, *self._room, self._row
            row, change = kernels.sweep(
                S, penalty, self.W, *work, row, tolerance, relaxation
            )
            total += change
            if row == len(S):
                return total
            self._make_room(min(len(S), 2 * self._fits.members.shape[1]))

    def _make_room(self, capacity: int) -> None:
        p, old = len(self.W), self._fits
        members = np.empty((p, capacity), np.intp)
        coefficients = np.empty((p, capacity), self.W.dtype)
        members[:, : old.members.shape[1]] = old.members
        coefficients[:, : old.members.shape[1]] = old.coefficients
        self._fits = old._replace(members=members, coefficients=coefficients)
        self._room = make_room(p, capacity, self.W.dtype)

    def _residual(self) -> float:
        """Assemble the precision; return the Frobenius norm of precision @ W - I."""
        p = len(self.W)
        most = p + 2 * int(self._fits.sizes.sum())
        starts = np.zeros(p + 1, np.intp)
        columns, values = np.empty(most, np.intp), np.empty(most)
        kernels.assemble(self._fits, starts, columns, values)
        columns, values = columns[: starts[-1]], values[: starts[-1]]
        self._assembled = starts, columns, values
        rounded = values.astype(self.W.dtype, copy=False)
        return math.sqrt(
            kernels.squared_residual(starts, columns, rounded, self.W, self._row)
        )


def descend(
    boxes: Iterator[Box], alphas: Sequence[float], stopping: Stopping
) -> Iterator[Solution]:
    """Solve the boxes of descending `alphas`, each from the solution before.

    Bold sweeps come first. If their result has no certificate, careful ones start
    again from a point that is known to be positive definite.
    """
    dtype = np.float32 if stopping.aim >= _SINGLE_PRECISION_GAP else np.float64
    state, previous = None, 0.0
    for box, alpha in zip(boxes, alphas, strict=True):
        if state is None:
            rounded = box.astype(dtype)
            state = Descent(rounded, _likely_start(rounded))
        else:
            state.move_to(box._replace(S=state.box.S).astype(dtype), alpha / previous)
        p, previous = len(box.S), alpha
        most = min(stopping.max_iter, _MOST_BOLD_SWEEPS)
        gap = state.run(stopping.aim * p, most, bold=True)
        if gap <= stopping.tol * p and state.is_definite():
            yield Solution(state.precision(), gap, state.n_sweeps)
        else:
            state = None
            yield descend_carefully(box, feasible_start(box), stopping)


def descend_carefully(box: Box, start: FloatArray, stopping: Stopping) -> Solution:
    """Solve in double precision from a positive definite point of the box."""
    state, p = Descent(box, start.copy()), len(start)
    gap = state.run(stopping.aim * p, stopping.max_iter, bold=False)
    if gap <= stopping.tol * p and state.is_definite():
        return Solution(state.precision(), gap, state.n_sweeps)
    # The bound is loose when W is ill-conditioned, and the exact gap may still do.
    W = start if Cholesky.attempt(state.W) is None else state.W
    precision = state.precision()
    if not state.is_definite():
        precision = csr_array(Cholesky.of(W).inverse())
    return Solution(precision, box.duality_gap(precision, W), state.n_sweeps)


def feasible_start(box: Box) -> FloatArray:
    """Return a positive definite point of the box, without which there is no solution.

    If shrinking S gives none, the variances are raised until it does. Sweeps then
    lift the least eigenvalue, and the variances give that gain back, in turns.
    """
    W = box.shrunk()
    if Cholesky.attempt(W) is not None:
        return W
    shift = 0.1 - float(np.linalg.eigvalsh(W)[0])
    state = Descent(box, W)
    for _ in range(40):
        np.fill_diagonal(W, box.variances + shift)
        state.run(1e-3, 10, bold=False)
        least = float(np.linalg.eigvalsh(W)[0]) if np.isfinite(W).all() else 0.0
        if least < 1e-9 or (box.cost(state.precision()) <= 0 and state.is_definite()):
            break  # the objective falls without end along such a precision
        if shift <= 0.8 * least:
            np.fill_diagonal(W, box.variances)
            return W
        shift -= 0.8 * least
    raise _no_solution(box)


def _no_solution(box: Box) -> SingularError:
    S = box.S.copy()
    np.fill_diagonal(S, box.variances)
    least = float(np.linalg.eigvalsh(to_correlation(S)[0])[0])
    if least < -1e-8:
        return IndefiniteError(
            f"The matrix is indefinite (least eigenvalue {least:.3g} on the correlation "
            "scale), and no positive definite one lies within alpha of it, so there is "
            "no solution. Raise alpha, or repair it with sigmahat.matrix.repair.",
            least_eigenvalue=least,
        )
    return SingularError(
        "The matrix is singular, and the penalties are too small to give it an "
        "inverse. Raise them, or pass penalize_diagonal=True."
    )


def _likely_start(box: Box) -> RealArray:
    """Return soft-thresholded S if that is definite, since it saves a sweep."""
    if len(box.S) <= _WIDEST_TESTED_START:
        W = box.toward(-box.S)
        factor, failed = get_lapack_funcs("potrf", [W])(W.T, lower=True, clean=False)
        if not failed and factor.diagonal().min() ** 2 > 0.05:
            return W
    return box.shrunk()


def _gap_bound(residual: float) -> float:
    """Bound the duality gap, given the Frobenius norm of ``precision @ W - I``.

    The signs of the precision agree with W, so the gap is the sum of
    ``e - log(1 + e)`` over the eigenvalues e of that matrix.
    """
    return residual**2 / (2 * (1 - residual)) if residual < 1 else math.inf
