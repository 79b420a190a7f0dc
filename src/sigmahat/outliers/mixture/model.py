"""A mixture of t laws, and what it says of rows and of their empty cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import has_gaps
from sigmahat._support.masks import count_by_row
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix import Scatter
from sigmahat.matrix.conditional import Conditional, DenseLaw, FactorLaw, Wanted, law_of
from sigmahat.matrix.gaps import blocks, by_blocks
from sigmahat.outliers.mixture.scaling import Scaling

# The components' degrees of freedom. On real tables, 3 to 20 rank and fill alike.
DF = 6.0
# No component is quite right, so their chances are too sure, and are tempered.
_TEMPERATURE = 1.5
_DISTANCES = Wanted(covariance=False)


class Fills(NamedTuple):
    """A value and its standard error for each empty cell, in the order of the rows."""

    values: FloatArray
    errors: FloatArray


@stored(
    "mixture",
    scaling="p",
    weights="k",
    locations="k p",
    scatters="p p",
    lows="p",
    highs="p",
)
@dataclass(frozen=True, eq=False)
class Mixture:
    """Student t components on the scale of the `scaling`.

    Every method takes rows in the table's units, and judges each on the cells that it
    has. Time is O(k p²) a row for k components, or O(p) a factor in the factor form.

    Attributes
    ----------
    scaling : Scaling
    weights : ndarray of shape (k,)
    locations : ndarray of shape (k, p)
    scatters : tuple of Scatter
    lows, highs : ndarray of shape (p,)
        The range of each column, which fills stay in.
    optimism : float
        The factor by which errors of the fit widen a cell's standard error.
    """

    scaling: Scaling
    weights: FloatArray
    locations: FloatArray
    scatters: tuple[Scatter, ...]
    lows: FloatArray
    highs: FloatArray
    optimism: float

    def distances(self, X: FloatArray) -> FloatArray:
        """Return the squared distance at which one t law's density falls as far.

        The fall is from the sum of the components' peaks. For one component and no
        transform, this is the squared Mahalanobis distance. An empty row gets NaN.
        """
        return np.concatenate(by_blocks(lambda rows: self._distances(X[rows]), X))

    def log_likelihoods(self, X: FloatArray) -> FloatArray:
        """Return the log-density of each row's observed cells."""
        peaks, falls, sizes = self._densities(X)
        constants = gammaln((DF + sizes) / 2) - gammaln(DF / 2)
        constants -= sizes / 2 * np.log(DF * np.pi)
        constants -= ~np.isnan(X) @ self.scaling.log_units()
        return _log_sum(peaks - falls) + self.scaling.log_slopes(X) + constants

    def likeliest(self, X: FloatArray) -> IntArray:
        """Return the component that each row is likeliest to be from."""
        found = (self._densities(X[rows]) for rows in blocks(*X.shape))
        return np.concatenate(
            [(peaks - fall).argmax(axis=0) for peaks, fall, _ in found]
        )

    def fills(self, X: FloatArray, *, errors: bool = False) -> Fills:
        """Return the empty cells' expected values; standard errors only if asked.

        Each component predicts a cell's median, and their mean is weighted by the
        chance that the row is theirs.
        """
        parts = by_blocks(lambda rows: self._fill(X[rows], errors), X)
        return Fills(*map(np.concatenate, zip(*parts, strict=True)))

    def draws(self, X: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return one joint draw of the empty cells, in the order of the rows."""
        return np.concatenate([self._draw(X[rows], rng) for rows in blocks(*X.shape)])

    @cached_property
    def _laws(self) -> list[DenseLaw | FactorLaw]:
        return [law_of(scatter) for scatter in self.scatters]

    def _condition(
        self,
        Z: FloatArray,
        k: int,
        wanted: Wanted = _DISTANCES,
        rng: np.random.Generator | None = None,
    ) -> Conditional:
        centred = Z - self.locations[k]
        return self._laws[k].condition(centred, np.ones(len(Z)), wanted, rng)

    def _densities(self, X: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return each component's log peak and fall from it, and the rows' sizes."""
        Z, count = self.scaling(X), len(self.weights)
        distances, logdets = np.empty((2, count, len(X)))
        sizes = np.full(len(X), X.shape[1])
        if has_gaps(Z):
            sizes -= count_by_row(np.isnan(Z))
            for k in range(count):
                part = self._condition(Z, k)
                distances[k], logdets[k] = part.distances, part.logdets
        else:
            for k, scatter in enumerate(self.scatters):
                distances[k] = scatter.squared_distances(Z - self.locations[k])
                logdets[k] = scatter.logdet()
        return self._peaks(logdets), falls(distances, sizes), sizes

    def _distances(self, X: FloatArray) -> FloatArray:
        peaks, falls, sizes = self._densities(X)
        fall = _log_sum(peaks) - _log_sum(peaks - falls) - self.scaling.log_slopes(X)
        found = DF * np.expm1(2 * fall.clip(0) / (DF + sizes))
        return np.where(sizes > 0, found, np.nan)

    def _peaks(self, logdets: FloatArray) -> FloatArray:
        return np.log(self.weights)[:, None] - logdets / 2

    def _fill(self, X: FloatArray, errors: bool) -> Fills:
        Z, count = self.scaling(X), len(self.weights)
        cells = np.flatnonzero(np.isnan(Z))
        rows, columns = np.divmod(cells, Z.shape[1])
        sizes = Z.shape[1] - np.bincount(rows, minlength=len(Z))
        distances, logdets = np.zeros((2, count, len(Z)))
        means, variances = np.zeros((2, count, len(cells)))
        wanted = Wanted(errors or count > 1, covariance=False, variances=errors)
        for k in range(count):
            part = self._condition(Z, k, wanted)
            if wanted.distances:
                distances[k], logdets[k] = part.distances, part.logdets
            means[k] = part.values.take(cells) + self.locations[k].take(columns)
            if errors:
                variances[k] = part.variances.take(cells)
        logs = self._peaks(logdets) - falls(distances, sizes)
        chances = softmax(logs / _TEMPERATURE, axis=0)[:, rows]
        medians = self._in_range(means, columns)
        values = np.einsum("kc,kc->c", chances, medians)
        values = values.clip(self.lows[columns], self.highs[columns])  # of rounding
        if not errors:
            return Fills(values, np.empty(0))
        variances *= ((DF + distances) / (DF + sizes - 2))[:, rows]
        reach = 2 * self.optimism * np.sqrt(variances)
        low, high = (self.scaling.undo(means + by, columns) for by in (-reach, reach))
        squares = ((high - low) / 4) ** 2 + (medians - values) ** 2
        return Fills(values, np.sqrt(np.einsum("kc,kc->c", chances, squares)))

    def _draw(self, X: FloatArray, rng: np.random.Generator) -> FloatArray:
        peaks, fallen, sizes = self._densities(X)
        chosen = (peaks - fallen + rng.gumbel(size=peaks.shape)).argmax(axis=0)
        Z, empty = self.scaling(X), np.isnan(X)
        for k in np.unique(chosen):
            rows = chosen == k
            part = self._condition(Z[rows], k, rng=rng)
            scales = np.sqrt((DF + part.distances) / rng.chisquare(DF + sizes[rows]))
            noise = (part.draws - part.values) * (self.optimism * scales[:, None])
            Z[rows] = self.locations[k] + part.values + noise
        return self._in_range(Z[empty], np.nonzero(empty)[1])

    def _in_range(self, cells: FloatArray, columns: IntArray) -> FloatArray:
        values = self.scaling.undo(cells, columns)
        return values.clip(self.lows[columns], self.highs[columns], out=values)


def falls(distances: FloatArray, sizes: IntArray | int) -> FloatArray:
    """Return how far a t law's log-density lies below its peak."""
    return (DF + sizes) / 2 * np.log1p(distances / DF)


def _log_sum(logs: FloatArray) -> FloatArray:
    """Do what SciPy's `logsumexp` does, without its many passes over a block."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
