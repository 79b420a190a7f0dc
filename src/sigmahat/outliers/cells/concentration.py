"""The search of cellMCD, in robust units: mark cells, and take a step of EM."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr

from sigmahat._kernels.jit import plain
from sigmahat._kernels.penalized_marking import mark_columns, move_marks
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.estimators.incomplete.algorithm import Fit, fit_em
from sigmahat.estimators.robust.high_breakdown import rows_in
from sigmahat.matrix import Dense, Estimate
from sigmahat.matrix.conditional import expect
from sigmahat.matrix.estimate import count_observed
from sigmahat.outliers.cells.model import CellModel, Marks
from sigmahat.outliers.rows.model import CLIP
from sigmahat.outliers.rows.reweighting import robust_fit

_LOG_2PI = math.log(2 * math.pi)
# The start only has to set the penalties, and to lie in the right valley.
_FIRST_STEPS, _WARM_STEPS = 3, 4
# Fewer rows cannot show that one of them is outlying.
_LEAST_ROWS = 8
# Moving marks within rows costs as much as the rest of a step, and moves few.
_STEPS_PER_MOVE = 4
# Enough for EM to extrapolate a few times, before the marks are out of date.
_MOST_IN_LEAP = 10


class Solution(NamedTuple):
    """A normal law, and the cells that it leaves out."""

    fit: Fit
    marked: BoolArray
    n_steps: int = 0
    converged: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """A table in robust units, and the constraints on its fit.

    Attributes
    ----------
    Z : ndarray of shape (n, p)
    most : ndarray of shape (p,)
        How many cells of each column may be marked.
    limit : float
        The squared standard residual that the penalties are to make worth a mark.
    floor : float
        The least eigenvalue.
    """

    Z: FloatArray
    most: IntArray
    limit: float
    floor: float

    def start(self) -> Solution:
        """Leave out far values, then outlying rows, then the cells that do not fit.

        Each step gives back the variance that marks take from normal data.
        """
        Z, (n, p), cutoff = self.Z, self.Z.shape, math.sqrt(self.limit)
        lost, ones = _lost_share(self.limit), np.ones(p)
        marked = self._worst(abs(Z) > cutoff, abs(Z))
        rest = np.where(marked, np.nan, Z.clip(-CLIP, CLIP))
        fit = fit_em(rest, nugget=lost + self.floor, max_steps=_FIRST_STEPS)
        if n >= _LEAST_ROWS:
            filled = expect(rest, fit.location, fit.scatter).values
            kept = robust_fit(filled, np.zeros(p, bool), self.floor * ones).fit.kept
            weights = np.where(kept, 1, 1e-6)  # a column may have no kept rows
            fit = fit_em(rest, weights, start=fit, nugget=self.floor, max_steps=2)
        for _ in range(_WARM_STEPS - 1):
            marks = self._mark(fit, cutoff)
            marked = self._worst(marks.marked, abs(marks.residuals))
            fit = self._step(fit, marked, lost * _conditional_variances(fit))
        # Far values may hide one another, but may also be right about a lone other.
        one, other = self._mark(fit, cutoff), self._mark(fit, math.inf)
        costs = [m.remainders + self.limit * m.marked.sum(axis=1) for m in (one, other)]
        rows = costs[1] < costs[0]
        one.marked[rows] = other.marked[rows]
        one.residuals[rows] = other.residuals[rows]
        marked = self._worst(one.marked, abs(one.residuals))
        fit = self._step(fit, marked, lost * _conditional_variances(fit))
        return Solution(fit, marked)

    def penalties(self, start: Solution) -> FloatArray:
        """Return -2 log-density of a residual at the limit, in each column."""
        counts = np.count_nonzero(~(np.isnan(self.Z) | start.marked), axis=0)
        unbiased = _conditional_variances(start.fit) * counts / (counts - len(counts))
        return self.limit + _LOG_2PI + np.log(unbiased)

    def concentrate(
        self, start: Solution, penalties: FloatArray, max_steps: int, tol: float
    ) -> Solution:
        """Lower the objective by turns in the marks and in the law."""
        fit, marked, (n, p) = start.fit, start.marked.copy(), self.Z.shape
        order, prices, few = penalties.argsort(), penalties - _LOG_2PI, tol * n * p
        scratch = np.empty((p, n)), np.empty(p, np.intp), np.empty((2 * p + 3, p))
        state = order, marked, *scratch, np.zeros((4, p))
        for count in range(1, max_steps + 1):
            precision = plain(fit.scatter.dense_inverse())
            values = plain(self.Z - fit.location)
            changes = mark_columns(values, precision, prices, self.most, *state)
            if changes <= few or count % _STEPS_PER_MOVE == 1:
                room = self.most - marked.sum(axis=0)
                changes += move_marks(values, precision, prices, room, *state)
            if changes > few:
                fit = self._step(fit, marked)
                continue
            before = self.objective(Solution(fit, marked), penalties)
            fit = self._leap(fit, marked, tol)
            if before - self.objective(Solution(fit, marked), penalties) < few:
                return Solution(fit, marked, count, converged=True)
        return Solution(fit, marked, max_steps)

    def objective(self, solution: Solution, penalties: FloatArray) -> float:
        """Return -2 log-likelihood of the unmarked cells, plus the marks' penalties."""
        fit, rest = solution.fit, np.where(solution.marked, np.nan, self.Z)
        rows = expect(rest, fit.location, fit.scatter, covariance=False)
        deviance = rows.distances.sum() + rows.logdets.sum()
        deviance += _LOG_2PI * np.count_nonzero(~np.isnan(rest))
        return float(deviance + solution.marked.sum(axis=0) @ penalties)

    def consistent(self, solution: Solution) -> FloatArray:
        """Return the scatter, with the variance that marks take from normal data.

        A mark cuts the tail of a cell's residual, which is independent of the rest of
        its row. So it is the variance given the other columns that falls short.
        """
        kept = 1.0
        for _ in range(20):  # a lower variance marks more cells, which lowers it more
            limit = max(self.limit - math.log(kept), 0.0)
            kept = chdtr(3, limit * kept) / chdtr(1, limit * kept)
        lost = _conditional_variances(solution.fit) * (1 / kept - 1) * (self.most > 0)
        return solution.fit.scatter.to_dense() + np.diag(lost)

    def _mark(self, fit: Fit, far: float) -> Marks:
        """Mark each row's values past `far` deviations, and then its worst cells."""
        ones, deviations = np.ones(len(self.most)), np.sqrt(fit.scatter.diagonal())
        law = Estimate(fit.location, fit.scatter, len(self.Z) * ones)
        limits = math.sqrt(self.limit) * ones, far * deviations
        return CellModel(law, None, math.inf, ones, *limits).mark(self.Z)

    def _step(self, fit: Fit, marked: BoolArray, lost: FloatArray | float = 0) -> Fit:
        """Take a step of EM. Raising eigenvalues gives its maximum over the floor."""
        rest = np.where(marked, np.nan, self.Z)
        fit = fit_em(rest, start=fit, nugget=lost, max_steps=1)
        values, vectors = np.linalg.eigh(fit.scatter.to_dense())
        if values[0] >= self.floor:
            return fit
        root = vectors * np.sqrt(values.clip(self.floor))
        return Fit(fit.location, Dense(root @ root.T))

    def _leap(self, fit: Fit, marked: BoolArray, tol: float) -> Fit:
        """Take many steps on settled marks, as a ragged table needs, or else one."""
        rest = np.where(marked, np.nan, self.Z)
        ahead = fit_em(rest, start=fit, max_steps=_MOST_IN_LEAP, tol=tol)
        clear = np.linalg.eigvalsh(ahead.scatter.to_dense())[0] >= self.floor
        return ahead if clear else self._step(fit, marked)

    def _worst(self, marked: BoolArray, sizes: FloatArray) -> BoolArray:
        """Keep the largest of a column's marks, where the start has too many.

        It may pass `most`. Bad cells that had to stay would raise the penalties until
        nothing was marked, and nothing would show that the fit had broken down.
        """
        most = most_marks(self.Z, 0.5)
        for j in np.flatnonzero(marked.sum(axis=0) > most):
            rows = np.flatnonzero(marked[:, j])
            marked[rows[np.argsort(-sizes[rows, j])[most[j] :]], j] = False
        return marked


def most_marks(X: FloatArray, support_fraction: float) -> IntArray:
    """Return how many cells of each column may go, leaving enough to regress it."""
    p, counts = X.shape[1], count_observed(X)
    kept = [max(rows_in(support_fraction, n), (n + p + 2) // 2) for n in counts]
    return counts - kept


def _conditional_variances(fit: Fit) -> FloatArray:
    """Return each column's variance given all of the others."""
    return 1 / fit.scatter.dense_inverse().diagonal()


def _lost_share(limit: float) -> float:
    """Return what a normal variance loses when squares past `limit` count as 1."""
    return float(chdtr(1, limit) - chdtr(3, limit))
