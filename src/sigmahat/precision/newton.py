"""The graphical lasso by proximal Newton steps (QUIC)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from sigmahat._kernels.jit import plain
from sigmahat._kernels.lasso import make_room
from sigmahat._kernels.quic import improve_direction
from sigmahat._types import FloatArray
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.precision.descent import descend_carefully, feasible_start
from sigmahat.precision.problem import Box, Solution, Stopping

_MOST_PASSES = 30
_MOST_STEPS = 60


class Newton:
    """A positive definite precision, with its inverse W and its objective."""

    def __init__(self, box: Box, precision: FloatArray) -> None:
        self.box, self.S = box, box.S.copy()
        np.fill_diagonal(self.S, box.variances)
        self._accept(precision, Cholesky.of(precision))
        self._room = make_room(len(precision), min(len(precision), 96), np.float64)

    def gap(self) -> float:
        """Return the duality gap against the point of the box that W suggests."""
        # On the support, the edge of the box is right to second order; W only to first.
        offsets = np.where(
            self.precision == 0, self.W - self.S, np.copysign(np.inf, self.precision)
        )
        dual = Cholesky.attempt(self.box.toward(offsets))
        if dual is None:
            return math.inf
        return max(self.objective - dual.logdet() - len(self.W), 0.0)

    def step(self) -> bool:
        """Take the longest of the steps 1, 1/2, ... that lowers the objective enough."""
        goal = self._goal()
        direction = goal - self.precision
        promise = self._cost(goal) - self._cost(self.precision)
        promise -= float(np.vdot(self.W, direction))
        for halvings in range(30 if promise < 0 else 0):
            length = 0.5**halvings
            trial = self.precision + length * direction if halvings else goal
            factor = Cholesky.attempt(trial)
            enough = self.objective + 1e-3 * length * promise
            if factor and self._cost(trial) - factor.logdet() <= enough:
                self._accept(trial, factor)
                return True
        return False

    def _goal(self) -> FloatArray:
        """Return the precision plus the Newton direction."""
        p = len(self.W)
        goal, DW, vector = self.precision.copy(), np.zeros((p, p)), np.empty(p)
        tolerance, total = 0.02 * self._mean_violation(), 0.0
        for _ in range(_MOST_PASSES):
            column, moved = 0, 0.0
            while column < p:
                work = goal, DW, *self._room, vector
                column, change = improve_direction(
                    self.S, self.box.penalty, self.W, *work, column, tolerance
                )
                moved += change
                if column < p:
                    capacity = min(p, 2 * len(self._room[0].gram))
                    self._room = make_room(p, capacity, np.float64)
            total += moved
            if moved <= 0.1 * total:
                break
        return goal

    def _mean_violation(self) -> float:
        """Return the mean size of the least subgradient, where it is not zero."""
        slope, penalty = self.W - self.S, self.box.penalty
        violation = np.where(
            self.precision == 0,
            np.maximum(np.abs(slope) - penalty, 0),
            np.abs(slope - np.copysign(penalty, self.precision)),
        )
        np.fill_diagonal(violation, np.abs(slope.diagonal()))
        return max(float(violation.sum()) / max(np.count_nonzero(violation), 1), 1e-13)

    def _cost(self, precision: FloatArray) -> float:
        sizes = np.abs(precision)
        np.fill_diagonal(sizes, 0)
        return float(np.vdot(self.S, precision) + (sizes * self.box.penalty).sum())

    def _accept(self, precision: FloatArray, factor: Cholesky) -> None:
        self.precision, self.W = precision, plain(factor.inverse())
        self.objective = self._cost(precision) - factor.logdet()


def newton(
    boxes: Iterator[Box], alphas: Sequence[float], stopping: Stopping
) -> Iterator[Solution]:
    """Solve the boxes of descending `alphas`, each from the solution before.

    The model's Hessian has the square of the condition number of W. Where that
    stalls the steps, descent on the dual takes over.
    """
    precision = None
    for box, _ in zip(boxes, alphas, strict=True):
        start, p = feasible_start(box), len(box.S)
        state = Newton(
            box, np.diag(1 / box.variances) if precision is None else precision
        )
        n_iter, most = 0, min(stopping.max_iter, _MOST_STEPS)
        while (
            (gap := state.gap()) > stopping.aim * p and n_iter < most and state.step()
        ):
            n_iter += 1
        solution = Solution(csr_array(state.precision), gap, n_iter)
        if gap > stopping.tol * p and n_iter < stopping.max_iter:
            solution = descend_carefully(box, start, stopping)
        precision = solution.precision.toarray()
        yield solution
