"""Parts of a sample to fit and to score, and a refit on the columns that a part has."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._core.base import estimate_with
from sigmahat._core.sample import Sample, as_sample
from sigmahat._data.columns import usable_columns
from sigmahat._support.checks import within
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import ParameterError, TooFewRowsError
from sigmahat.matrix import Estimate

# A run with less of the weight says nothing, and its loss is lost in rounding.
_LEAST_SHARE = 1e-6

# The rows to fit, and the rows to score.
Split = tuple[IntArray, IntArray]


def contiguous_folds(
    n_rows: int, n_folds: int, weights: FloatArray | None = None
) -> list[Split]:
    """Hold out runs of consecutive rows, of about equal weight.

    Runs, unlike random folds, need no seed and stay honest on time series.
    """
    rows = np.arange(n_rows)
    runs = np.array_split(rows, min(n_folds, n_rows))
    if weights is None:
        return _splits(rows, runs)
    shares = weights / weights.sum()
    if n_folds < n_rows:
        middles = shares.cumsum() - shares / 2
        runs = np.split(rows, np.searchsorted(middles, np.arange(1, n_folds) / n_folds))
    return _splits(rows, [run for run in runs if shares[run].sum() > _LEAST_SHARE])


def interleaved_folds(n_rows: int, n_folds: int) -> list[Split]:
    """Hold out every `n_folds`-th row, so that a short-lived column is in each fit."""
    rows = np.arange(n_rows)
    return _splits(rows, [rows[i::n_folds] for i in range(min(n_folds, n_rows))])


def drawn_rows(n_rows: int, count: int) -> IntArray:
    """Return so many of the rows, in order: at random, but the same every time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def given_folds(pairs: Any, sample: Sample) -> list[Split]:
    """Return a user's pairs of training and held-out rows as positions in a sample."""
    here = np.arange(len(sample)) if sample.positions is None else sample.positions
    try:
        parts = [(np.asarray(training), np.asarray(held)) for training, held in pairs]
    except (TypeError, ValueError):
        parts = []
    splits = [
        (np.flatnonzero(np.isin(here, training)), np.flatnonzero(np.isin(here, held)))
        for training, held in parts
        if training.dtype.kind in "iu" and held.dtype.kind in "iu"
    ]
    splits = [split for split in splits if all(map(len, split))]
    if not splits:
        raise ParameterError(
            "cv must be a number of folds, 'loo', or a list of (training, held-out) "
            "pairs of row positions, such as list(KFold().split(X))."
        )
    return splits


def _splits(rows: IntArray, folds: list[IntArray]) -> list[Split]:
    return [(np.delete(rows, held_out), held_out) for held_out in folds]


@dataclass(frozen=True, eq=False)
class Fold:
    """Samples to fit and to score, on the `columns` that are usable in the former.

    `rows` are the positions of the training rows in the whole sample.
    """

    training: Sample
    held_out: Sample
    rows: IntArray
    columns: IntArray

    @classmethod
    def of(
        cls, data: Sample | FloatArray, split: Split, least: IntArray | int = 2
    ) -> Self:
        """Split a sample. A column needs `least` training values, not all equal."""
        training, held_out = map(as_sample(data).rows, split)
        columns = np.flatnonzero(usable_columns(training.values, least))
        if not len(columns):
            raise TooFewRowsError(
                "No column has enough varying values once rows are held out. "
                "Supply more rows."
            )
        return cls(
            training.columns(columns), held_out.columns(columns), split[0], columns
        )

    def naming_errors(self, preface: str = "") -> AbstractContextManager[None]:
        """Turn an error about the training rows into one about the whole sample."""
        return within(self.rows, self.columns, preface)

    def refit(self, estimator: Any, preface: str = "") -> Estimate:
        """Fit to the training rows, and refuse a result that has no inverse."""
        with self.naming_errors(preface):
            estimate = estimate_with(estimator, self.training)
            estimate.scatter.solve(np.ones(len(self.columns)))  # some fits put this off
        return estimate
