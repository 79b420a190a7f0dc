"""The held-out loss of every threshold on a grid, from one pass over the entries.

The loss is the squared error of the thresholded correlations. For one entry it
is a quadratic in the threshold on each piece of a rule, so a few sums, binned by
the threshold at which the piece ends, give it exactly on the whole grid.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigmahat._core.folds import contiguous_folds
from sigmahat._core.sample import Sample
from sigmahat._core.tuning import Tuning
from sigmahat._kernels.jit import plain
from sigmahat._kernels.thresholds import bin_moments
from sigmahat._support.parallel import parallel_map
from sigmahat._support.products import tiles
from sigmahat._support.types import FloatArray
from sigmahat.estimators.sparse.entries import Entries, SampleEntries
from sigmahat.estimators.sparse.rules import Rule
from sigmahat.matrix.moments import effective_size

_GRID_STEPS = 100
# Short enough that the dozen arrays of one tile stay in cache.
_TILE = 256
# A held-out cell this many standard deviations out is not scored, or else the
# outliers that a robust pilot ignores would choose its threshold.
_FARTHEST_CELL = 4


class _Run(NamedTuple):
    """Held-out rows, their share of the weight, and the effective size of the rest."""

    rows: slice
    share: float
    n_kept: float


def threshold_grid(entries: Entries) -> FloatArray:
    """Return evenly spaced thresholds, from 0 to one that no noise survives."""
    kind, noise = entries.scaling.kind, entries.scaling.noise(entries.n_samples)
    top = 3.0 if kind == "adaptive" else min(1.0, 5 * noise)
    if kind == "universal":
        top *= np.sort(entries.scales)[-2:].prod()
    return np.arange(_GRID_STEPS + 1) * top / _GRID_STEPS


def validate_sample(
    entries: SampleEntries,
    sample: Sample,
    grid: FloatArray,
    rule: Rule,
    n_folds: int,
) -> Tuning:
    """Cross-validate without refitting: a training sum is the total less a fold's."""
    weights = sample.row_weights
    folds = [
        _Run(
            slice(held_out[0], held_out[-1] + 1),
            float(weights[held_out].sum() / weights.sum()),
            effective_size(weights[training]),
        )
        for training, held_out in contiguous_folds(len(sample), n_folds, sample.weights)
    ]
    losses = parallel_map(
        _sample_losses,
        list(_lower_tiles(entries.size)),
        *(entries, folds, grid, rule),
        seconds=2e-9 * len(folds) * entries.size**2,
    )
    scores = np.sum(losses, axis=0) / entries.size
    return Tuning("cv", grid, scores, int(scores.argmin()))


def held_out_losses(
    entries: Entries,
    loadings: FloatArray,
    centred: Sample,
    grid: FloatArray,
    rule: Rule,
) -> FloatArray:
    """Score factors plus thresholded `entries` against the products of new rows."""
    deviations = np.sqrt(entries.scales**2 + (loadings**2).sum(axis=1))
    usable = np.abs(centred.values) < _FARTHEST_CELL * deviations
    shares = 1.0 if centred.weights is None else centred.weights[:, None]
    weights = usable * np.sqrt(shares / centred.total_weight)
    cells = weights * np.where(usable, centred.values, 0.0) / entries.scales
    loadings = loadings / entries.scales[:, None]
    losses = np.zeros(len(grid))
    for rows, columns in _lower_tiles(entries.size):
        values, levels = entries.block(rows, columns)
        shared = weights[:, rows].T @ weights[:, columns]
        targets = cells[:, rows].T @ cells[:, columns]
        targets -= shared * (loadings[rows] @ loadings[columns].T)
        squares, products = shared * values**2, values * targets
        losses += _tile_losses(squares, products, levels, grid, rule, rows == columns)
    return losses / entries.size


def _sample_losses(
    entries: SampleEntries,
    folds: list[_Run],
    grid: FloatArray,
    rule: Rule,
    tile: tuple[slice, slice],
) -> FloatArray:
    rows, columns = tile
    series, squared = entries.single
    all_sums = series[rows] @ series[columns].T
    all_squares = squared[rows] @ squared[columns].T
    losses = np.zeros(len(grid))
    for fold, share, n_kept in folds:
        targets = series[rows, fold] @ series[columns, fold].T
        sums = all_sums - targets
        squares = all_squares - squared[rows, fold] @ squared[columns, fold].T
        levels = entries.levels(sums, squares, n_kept)
        # Sums become means, and each fold is weighted by its share.
        targets *= sums / (1 - share)
        sums *= sums * (share / (1 - share) ** 2)
        losses += _tile_losses(sums, targets, levels, grid, rule, rows == columns)
    return losses


def _tile_losses(
    squares: NDArray[Any],
    products: NDArray[Any],
    levels: NDArray[Any],
    grid: FloatArray,
    rule: Rule,
    on_diagonal: bool,
) -> FloatArray:
    """Sum ``share**2 * squares - 2 * share * products`` at each threshold of `grid`.

    With squares s² and products s t, that is (share s - t)² less the constant t².
    """
    if on_diagonal:
        np.fill_diagonal(squares, 0)
        np.fill_diagonal(products, 0)
    squares, products = (plain(x, np.float32).ravel() for x in (squares, products))
    losses, inner = np.zeros(len(grid)), 0.0
    for end, a, b in rule.pieces:
        steps = plain(levels * float(end / grid[1]), np.float32).ravel()
        moments = np.zeros((len(grid), 5))
        bin_moments(squares, products, steps, rule.power, moments)
        # Row k becomes the sums of x^0, x, x² over the entries with x <= end.
        x = (np.arange(len(grid)) * end)[:, None] ** rule.power
        outer = moments[::-1].cumsum(axis=0)[::-1] * x ** np.array([0, 1, 2, 0, 1])
        losses += (outer - inner) @ [a * a, -2 * a * b, b * b, -2 * a, 2 * b]
        inner = outer
    return losses / 2 if on_diagonal else losses


def _lower_tiles(size: int) -> Iterator[tuple[slice, slice]]:
    runs = tiles(size, _TILE)
    for count, rows in enumerate(runs, start=1):
        yield from ((rows, columns) for columns in runs[:count])
