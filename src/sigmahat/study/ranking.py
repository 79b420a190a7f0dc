"""Scores of rows that an estimator did not see, and the table that ranks by them."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sigmahat._data.labels import Labels
from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import SigmahatError
from sigmahat.matrix import Estimate
from sigmahat.study.runner import describe_failure

# The determinant of a sparse matrix may need a dense factor, which past the first
# width takes too long. Runs of the second are then scored apart.
_WIDEST_WHOLE, _RUN = 4000, 1000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Print it for a table, best first.

    Attributes
    ----------
    table : frame
        A row for each `estimator`, in the library of the data, or polars.
        `log_likelihood` is the Gaussian one of a held-out row, on average, and
        `standard_error` that of its gap to the best. `risk` is the held-out
        standard deviation of the minimum-variance portfolio of each row's cells.
        An estimator that failed anywhere has no figures, and an `error`.

        With folds, `condition_number` is that of the last fold's correlation matrix,
        and `seconds` the quickest fit.

        Walking forward, `bias_equal` and `bias_min_variance` are the root mean squares
        of those portfolios' returns over their forecast deviations: 1 is honest.
        `breaches` is the share of rows in which equal weights lost more than their
        normal 99% value at risk, and `seconds` the time of all the fits.
    best : estimator or None
        The one with the highest likelihood, unfitted; None if all failed.
    notes : list of Note
    history : frame or None
        Walking forward, a row for each `estimator` and scored `row` (its position, and
        its `label`): the `log_likelihood`, and the `return` of equal weights with its
        forecast `volatility` and `value_at_risk`. `plots.forecasts` draws it.
    """

    table: Any
    best: Any
    notes: list[Note]
    history: Any = None
    _labels: Labels = field(default_factory=Labels)

    def to_frame(self) -> Any:
        """Return `table`."""
        return self.table

    def __repr__(self) -> str:
        names, errors = list(self.table["estimator"]), list(self.table["error"])
        width = max(map(len, ["estimator", *names]))
        keys = list(self.table.columns)[1:-1]
        lines = ["  ".join(["estimator".ljust(width), *(f"{key:>10}" for key in keys)])]
        for row, (name, error) in enumerate(zip(names, errors, strict=True)):
            cells = [f"{self.table[key][row]:{max(len(key), 10)}.5g}" for key in keys]
            lines.append("  ".join([name.ljust(width), *([error] if error else cells)]))
        return "\n".join([*lines, *self.notes])


class Score(NamedTuple):
    """An estimator's likelihood of each scored row, and its other figures."""

    log_likelihoods: FloatArray
    figures: tuple[float, ...]


def rank(
    estimators: dict[str, Any],
    scores: dict[str, Score | Exception],
    figures: list[str],
    labels: Labels,
    notes: list[Note],
) -> Comparison:
    """Return the comparison: the best first, and those that failed last."""
    scored = {name: it for name, it in scores.items() if isinstance(it, Score)}
    ranked = sorted(scored, key=lambda name: -scored[name].log_likelihoods.mean())
    rows: list[tuple[Any, ...]] = []
    for name in ranked:
        likelihoods, others = scored[name]
        gaps = scored[ranked[0]].log_likelihoods - likelihoods
        numbers = likelihoods.mean(), gaps.std(ddof=1) / np.sqrt(len(gaps)), *others
        rows.append((name, *map(float, numbers), ""))
    for name, error in scores.items():
        if isinstance(error, SigmahatError):
            (error.note,) = labels.on([error.note])
        if isinstance(error, Exception):
            rows.append((name, *[np.nan] * (2 + len(figures)), describe_failure(error)))
    keys = ["estimator", "log_likelihood", "standard_error", *figures, "error"]
    table = labels.records(
        dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True))
    )
    best = estimators[ranked[0]] if ranked else None
    return Comparison(table, best, labels.on(notes), None, labels)


def log_likelihoods(estimate: Estimate, X: FloatArray) -> FloatArray:
    """Return each row's log-likelihood; if very wide, summed over runs of columns."""
    p = X.shape[1]
    if p <= _WIDEST_WHOLE:
        return estimate.log_likelihoods(X)
    runs = np.array_split(np.arange(p), p // _RUN)
    return np.sum(
        [marginal(estimate, run).log_likelihoods(X[:, run]) for run in runs], 0
    )


def width_notes(p: int) -> list[Note]:
    """Return a note if `log_likelihoods` scores so many columns in runs."""
    text = (
        f"The likelihood of so wide a table is summed over runs of about {_RUN:,} "
        "columns, so only the risk depends on correlations between runs."
    )
    return [Note("composite_likelihood", text)] if p > _WIDEST_WHOLE else []


def marginal(estimate: Estimate, columns: IntArray) -> Estimate:
    """Return the estimate of these columns alone, which are in order."""
    if len(columns) == len(estimate.location):
        return estimate
    return replace(
        estimate,
        location=estimate.location[columns],
        scatter=estimate.scatter.marginal(columns),
        counts=estimate.counts[columns],
    )
