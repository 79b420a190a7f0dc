"""The estimator for rows in time order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sigmahat._core.base import CovarianceEstimator
from sigmahat._core.sample import Sample
from sigmahat._data.columns import usable_columns
from sigmahat._data.labels import Labels, Table
from sigmahat._data.returns import warn_of_prices
from sigmahat._support.blas import serial_blas
from sigmahat._support.checks import (
    check_integer,
    check_memory,
    check_rows,
    check_varying,
    positions,
)
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.forecast.order import check_order
from sigmahat.forecast.stream import Stream
from sigmahat.forecast.window import LENGTH
from sigmahat.matrix import Estimate


@stored(stream=("_stream", "p"), last_date=("_last_date", ""), active_="p")
class Forecast(CovarianceEstimator):
    """The covariance of the rows that come next, from rows in time order.

    Each column's variance is a mix of moving averages, whose weights are learnt from
    past forecasts. The rows, divided by their forecast deviations, give eigenvectors,
    and the variances along those are forecast in the same way, out of sample. Until
    the rows show that risk changes, the result is `Auto`'s. Nothing looks ahead.

    NaN means no return: an asset may list late, leave, or take holidays. Runs of exact
    zeros are no returns either. A return that looks like a split is taken out, and a
    crash is kept. Young and stale assets have their variance raised towards their
    peers'. Past 100 columns the result stays low rank plus sparse.

    Parameters
    ----------
    horizon : int, default=1
        The number of rows ahead. The covariance is that of their sum, divided by their
        number. It fades to the long-run level, and allows for markets that close at
        different times.
    n_jobs : int, default=None
        Threads for a fit to many rows of 64 columns or more. None uses every core
        where that pays. Below 2,000 columns, two are all that it can use.

    Attributes
    ----------
    active_ : ndarray of bool, shape (p,)
        The columns that can be forecast: with 20 returns (fewer in a short table), one
        of them in the last 10 rows. The others have cautious figures, not NaN.
    splits_ : ndarray of int, shape (k, 2)
        The row and column of each split among the rows of the last call.

    Examples
    --------
    >>> import numpy as np
    >>> returns = 0.01 * np.random.RandomState(0).standard_normal((530, 4))
    >>> returns[500:] *= 3
    >>> model = Forecast().fit(returns[:500])
    >>> np.sqrt(model.covariance_.diagonal()).round(2)
    array([0.01, 0.01, 0.01, 0.01])
    >>> bool(model.partial_fit(returns[500:]).covariance_.diagonal().min() > 0.02**2)
    True
    """

    _may_be_steady = True  # or else a stream is the online model's from its first row

    def __init__(self, horizon: int = 1, *, n_jobs: int | None = None) -> None:
        self.horizon = horizon
        self.n_jobs = n_jobs

    def _check_table(self, X: FloatArray) -> None:
        """Accept any rows: a stream may start with one, and with assets yet to list."""

    def _check_memory(self, sample: Sample) -> None:
        n, p = sample.values.shape
        # The window as it moves, and the roots of those that wait for their links.
        rows = n / 2 + 6 * min(n, LENGTH)
        work = f"Forecast on {n:,} rows of {p:,} columns"
        check_memory(8 * rows * p, work, "Use fewer columns")

    def _estimate(self, sample: Sample) -> Estimate:
        X, horizon = sample.values, self._checked_horizon()
        check_rows(X, self._min_rows, "Forecast")
        if not (usable := usable_columns(X, 2)).any():
            check_varying(usable.astype(float))
        notes, stream = warn_of_prices(X), Stream.start(X.shape[1])
        with serial_blas():
            splits = stream.feed(X)
            return _reported(stream, horizon, splits, notes)

    def _keep(self, estimate: Estimate, labels: Labels) -> None:
        self._last_date: str | None = None
        self._renew(estimate, labels)

    def _renew(self, estimate: Estimate, labels: Labels) -> None:
        """Keep the forecast that follows the rows with these labels."""
        self._last_date = check_order(labels) or self._last_date
        self._stream: Stream = estimate.details["stream"]
        details = {key: it for key, it in estimate.details.items() if key != "stream"}
        for name in ("covariance_", "precision_"):
            self.__dict__.pop(name, None)
        super()._keep(replace(estimate, details=details), labels)

    def partial_fit(self, X: TableLike, y: TableLike = None) -> Self:
        """Take in the rows that follow those seen so far, if any, and return self.

        Any split of the rows gives the same result as one `fit`, and the cost does not
        grow with the history. `splits_` and its note cover the rows of this call.

        Named columns are matched by name. One that is left out counts as empty, and a
        new one is added after the others. Dated rows that were seen are refused.
        """
        horizon, (values, labels, notes) = self._checked_horizon(), self._next_rows(X)
        with serial_blas(), self._threads():
            splits = self._stream.feed(values)
            self._renew(_reported(self._stream, horizon, splits, notes), labels)
        return self

    def walk(
        self, X: TableLike, rows: Iterable[int] | None = None
    ) -> Iterator[tuple[int, Estimate]]:
        """Take in rows as `partial_fit` does, and yield the forecasts on the way.

        Parameters
        ----------
        X : array or frame of shape (n, p)
        rows : ascending positions, optional
            Where to stop, from 0 to n. By default, at every row but the first.

        Yields
        ------
        row : int
        estimate : Estimate
            The forecast from the rows before `row`, with ``details["active"]``. The
            estimator has taken in the rest of X once the loop has run to its end.
        """
        horizon, (values, labels, notes) = self._checked_horizon(), self._next_rows(X)
        stream, splits, fed = self._stream, np.zeros(values.shape, bool), 0
        try:
            for row in range(1, len(values)) if rows is None else rows:
                if not fed <= row <= len(values):
                    raise ParameterError(
                        f"rows must ascend from 0 to {len(values)}, but {row} came "
                        f"after {fed}."
                    )
                with serial_blas(), self._threads():
                    splits[fed:row] = stream.feed(values[fed:row])
                    fed, estimate = row, stream.forecast(horizon)
                yield row, estimate
            with serial_blas(), self._threads():
                splits[fed:], fed = stream.feed(values[fed:]), len(values)
        finally:  # a loop that is left early leaves the forecast of its last stop
            with serial_blas(), self._threads():
                estimate = _reported(stream, horizon, splits[:fed], notes)
            rows = labels.rows[:fed] if fed and labels.rows is not None else None
            self._renew(estimate, replace(labels, rows=rows))

    def _next_rows(self, X: TableLike) -> tuple[FloatArray, Labels, tuple[Note, ...]]:
        """Return rows in the columns of the stream, which is started or widened."""
        if not self.__sklearn_is_fitted__():
            with self._fitting(X) as (values, labels):
                check_order(labels)
                self._stream = Stream.start(values.shape[1], self._may_be_steady)
                self._last_date = None
                return values, labels, warn_of_prices(values)
        values, labels = self._read(X)
        check_order(labels, self._last_date)
        notes: tuple[Note, ...] = ()
        if _overlap(labels.columns, self._labels.columns):
            values, labels, notes = self._matched(values, labels)
        with self._applying(Table(values, labels)) as (values, labels):
            return values, labels, notes

    def _matched(
        self, values: FloatArray, labels: Labels
    ) -> tuple[FloatArray, Labels, tuple[Note, ...]]:
        """Put named columns in the model's order, and add the new ones to the model."""
        given, before = list(labels.columns or ()), self.n_features_in_
        names = list(dict.fromkeys([*(self._labels.columns or ()), *given]))
        places = positions("the model", names, given)
        matched = np.full((len(values), len(names)), np.nan)
        matched[:, places] = values
        absent = np.delete(np.arange(len(names)), places)
        notes = [
            Note("new_columns", "Added {columns}.", columns=range(before, len(names))),
            Note("absent_columns", "Took {columns} as empty.", columns=absent),
        ]
        if len(names) > before:
            self._stream.widen(len(names) - before)
            self._name_columns(replace(self._labels, columns=names), len(names))
        said = tuple(note for note in notes if len(note.columns))
        return matched, replace(labels, columns=names), said

    def _checked_horizon(self) -> int:
        return check_integer("horizon", self.horizon, minimum=1)


def _overlap(given: Sequence[Any] | None, known: Sequence[Any] | None) -> bool:
    """Tell whether two lists of names differ, but have some in common."""
    if given is None or known is None or list(given) == list(known):
        return False
    return not set(given).isdisjoint(known)


def _reported(
    stream: Stream, horizon: int, splits: BoolArray, notes: tuple[Note, ...]
) -> Estimate:
    """Return the forecast, with the stream itself and the `splits` of its last rows."""
    estimate, cells = stream.forecast(horizon), np.empty((0, 2), np.intp)
    if splits.any():
        cells = np.argwhere(splits)
        text = f"Took out {counted(len(cells), 'split')}, in {{cells}}."
        notes += (Note("errors", text, rows=cells[:, 0], columns=cells[:, 1]),)
    whole = stream.n_rows == len(splits)
    for note in estimate.notes:  # whose rows are the stream's, which have no labels now
        notes += (note if whole or not len(note.rows) else Note(note.kind, str(note)),)
    details = {**estimate.details, "splits": cells, "stream": stream}
    return replace(estimate, notes=notes, details=details)
