"""The slow structure of the standardised rows: directions, linked pairs and lags."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from sigmahat._kernels.directions import Directions
from sigmahat._kernels.jit import plain
from sigmahat._kernels.window import iterate, weighted_root
from sigmahat._support.parallel import thread_map
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.scatter import leading_eigenpairs
from sigmahat.matrix.sparse import entry_rows

# Up to this width every direction is kept. Past it, those beyond the first twenty
# cannot be told from noise, and linked pairs describe what is left better.
WIDEST_FULL, _N_FACTORS = 100, 20
_LEAST_RESIDUAL = 0.005  # of a unit variance
_STRONGEST_LINK = 0.995
# Up to this width, links are found in the time that another thread takes to draft the
# next bases, and more threads would only hold that one up.
_WIDEST_UNSHARED = 2000
_STRIP = 256  # columns: few enough that little is computed below the diagonal
# A lag is looked for along so many directions. To be named it must be no chance, at
# this level for the whole table, and explain this share of the column's variance.
_LAG_DIRECTIONS, _LAG_LEVEL, _LEAST_LAG_SHARE = 5, 1e-3, 0.04


@stored(
    "forecast_basis",
    members="m",
    vectors="m k",
    values="k",
    safest="m",
    links="m m",
    late="late < m",
    lags="k k",
)
@dataclass(frozen=True, eq=False)
class Basis:
    """The correlation of the m columns that were known well enough, in k directions.

    Attributes
    ----------
    members : ndarray of int, shape (m,)
    vectors, values : ndarray of shapes (m, k) and (k,)
        The leading eigenpairs.
    residuals : ndarray of shape (m,), or (0,) if k = m
        The variance that they leave of each member.
    links : sparse array of shape (m, m), or None if k = m
        The correlation of what they leave.
    beta : float
        Of a typical column, on the mean of the others.
    late : ndarray of int
        The members, by place, that follow the previous row.
    lags : ndarray of shape (k, k)
        The correlations of the directions with those of the row before, plus their
        transpose, as far as they are due to the late members.
    safest : ndarray of shape (m,)
        The portfolio of least variance, scaled to a variance of 1; or zeros.
    """

    members: IntArray
    vectors: FloatArray
    values: FloatArray
    residuals: FloatArray
    links: csr_array | None
    beta: float
    late: IntArray
    lags: FloatArray
    safest: FloatArray

    @property
    def is_wide(self) -> bool:
        return len(self.members) > WIDEST_FULL

    @property
    def directions(self) -> Directions:
        return self.members, self.vectors, self.values, self.residuals, self.safest

    def vectors_on(self, members: IntArray) -> FloatArray:
        """Return the vectors' rows for other members, with zeros for the new ones."""
        if np.array_equal(members, self.members):
            return self.vectors
        places = _places(members, self.members)
        return np.where(places[:, None] < 0, 0.0, self.vectors[places])

    def links_on(self, members: IntArray) -> csr_array | None:
        """Return the links among other members, of which the new ones have none."""
        if self.links is None or np.array_equal(members, self.members):
            return self.links
        places = _places(self.members, members)
        rows, columns = places[entry_rows(self.links)], places[self.links.indices]
        kept = (rows >= 0) & (rows < columns)
        return _linked(rows[kept], columns[kept], self.links.data[kept], len(members))


class Rows(NamedTuple):
    """What `weighted_root` made of a window, its scores, and its effective length."""

    root: FloatArray
    unexplained: FloatArray
    scores: FloatArray
    n_effective: float


def draft_basis(
    Z: FloatArray,
    quoted: BoolArray,
    weights: FloatArray,
    members: IntArray,
    previous: Basis | None,
) -> tuple[Basis, Rows]:
    """Return a window's basis but for its links and lags, and the rows that give those.

    The `weights` sum to 1. A wide basis costs O(rows x members), as it starts from the
    `previous` one.
    """
    root, unexplained, beta = weighted_root(Z, quoted, weights, members)
    size, n_effective = len(members), 1 / float(weights @ weights)
    if size <= WIDEST_FULL:
        root = root.astype(np.float64)  # or the least eigenvalues would be lost
        values, vectors = leading_eigenpairs(root.T @ root + np.diag(unexplained))
        # Few rows give eigenvalues near 0, of which later rows would be huge multiples.
        values = values + (size / (size + n_effective)) ** 2 * (1 - values)
        scores, residuals = root @ vectors[:, :_LAG_DIRECTIONS], np.empty(0)
    else:
        start = root[-10:]  # the newest rows bring in what is new
        if previous is not None:
            start = np.vstack([previous.vectors_on(members).T, start])
        count = max(1, min(int(n_effective // 4), _N_FACTORS, len(start)))
        values, vectors, scores, left = iterate(root, unexplained, plain(start), count)
        values, residuals = (np.maximum(it, _LEAST_RESIDUAL) for it in (values, left))
    no_lags = np.empty(0, np.intp), np.zeros((len(values), len(values)))
    found = members, vectors, values, residuals, None, beta, *no_lags, np.zeros(size)
    return Basis(*found), Rows(root, unexplained, scores, n_effective)


def with_links(basis: Basis, rows: Rows | None, previous: Basis | None) -> Basis:
    """Give a wide basis the links of its `rows`, or else those of the `previous`."""
    if not basis.is_wide:
        return basis
    if rows is not None:
        return replace(basis, links=_links(rows, basis.vectors))
    return replace(basis, links=previous and previous.links_on(basis.members))


def with_lags(basis: Basis, rows: Rows) -> Basis:
    """Find the members that the previous row's scores predict, and `Basis.lags`."""
    scores, deviations = rows.scores[:-1, :_LAG_DIRECTIONS], np.sqrt(basis.values)
    count, lags = scores.shape[1], np.zeros_like(basis.lags)
    slopes = rows.root[1:].T @ scores / deviations[:count]
    chance = chdtri(count, _LAG_LEVEL / len(slopes)) / rows.n_effective
    late = np.flatnonzero((slopes**2).sum(axis=1) > max(chance, _LEAST_LAG_SHARE))
    lags[:, :count] = (basis.vectors[late] / deviations).T @ slopes[late]
    return replace(basis, late=late, lags=lags + lags.T)


def _places(columns: IntArray, among: IntArray) -> IntArray:
    """Return the place of each column in the ascending `among`, or -1."""
    places = np.full(max(columns[-1], among[-1]) + 1, -1)
    places[among] = np.arange(len(among))
    return places[columns]


def _links(rows: Rows, vectors: FloatArray) -> csr_array:
    """Return a sparse, positive definite correlation of what the vectors leave."""
    root, diagonal, scores, n_effective = rows
    size, unit = len(vectors), scores @ vectors.T.astype(root.dtype)
    np.subtract(root, unit, out=unit)
    unit /= np.sqrt(np.einsum("ij,ij->j", unit, unit) + diagonal + 1e-12, dtype="f4")
    threshold = float(np.sqrt(2 * np.log(size) / n_effective))  # seldom met by noise
    seconds = 1e-11 * unit.size * size if size > _WIDEST_UNSHARED else 0.0
    strips = thread_map(
        partial(_strong, unit, threshold), range(0, size, _STRIP), seconds
    )
    left, right, entries = map(np.concatenate, zip(*strips, strict=True))
    entries -= threshold**2 / entries  # the garrotte spares the strong ones
    # Divided by the roots of its absolute row sums, a matrix has a norm of at most 1.
    sums = sum(np.bincount(side, np.abs(entries), size) for side in (left, right))
    roots = np.sqrt(np.maximum(sums / _STRONGEST_LINK, 1))
    return _linked(left, right, entries / (roots[left] * roots[right]), size)


def _strong(
    unit: FloatArray, threshold: float, start: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return a strip's correlations past `threshold`, above the diagonal, by place."""
    entries = unit[:, start : start + _STRIP].T @ unit[:, start:]
    at = np.flatnonzero(np.abs(entries) > threshold)
    rows, columns = np.divmod(at, entries.shape[1])
    above = rows < columns
    strong = entries.take(at[above]).astype(np.float64)
    return start + rows[above], start + columns[above], strong


def _linked(
    rows: IntArray, columns: IntArray, entries: FloatArray, size: int
) -> csr_array:
    """Return the correlation matrix that has these entries above its diagonal."""
    own = np.arange(size)
    places = np.concatenate([rows, columns, own]), np.concatenate([columns, rows, own])
    return csr_array((np.concatenate([entries, entries, np.ones(size)]), places))
