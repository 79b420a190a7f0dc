"""Which estimator suits these data? Each is judged on rows that it did not see."""

import time
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.covariance import LedoitWolf

from sigmahat._core.base import estimate_with
from sigmahat._core.folds import contiguous_folds
from sigmahat._core.sample import Sample
from sigmahat._data.columns import only, usable_columns
from sigmahat._data.labels import read_matrix
from sigmahat._support.checks import (
    check_integer,
    check_observed,
    check_rows,
    has_gaps,
    within,
)
from sigmahat._support.notes import Note, counted
from sigmahat._support.parallel import allowing_threads, parallel_map
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.auto.estimator import Auto
from sigmahat.estimators.factor.poet import POET
from sigmahat.estimators.given import fit_seconds, learns_from_rows
from sigmahat.estimators.pilot import Empirical
from sigmahat.estimators.pilot.pairwise import Pairwise
from sigmahat.estimators.precision import GraphicalLasso
from sigmahat.estimators.robust.mcd import MCD
from sigmahat.estimators.shrinkage import (
    LinearShrinkage,
    NonlinearShrinkage,
    RidgePrecision,
)
from sigmahat.estimators.sparse import Thresholded
from sigmahat.exceptions import ParameterError, TooFewRowsError
from sigmahat.forecast.estimator import Forecast
from sigmahat.matrix import Scatter
from sigmahat.outliers.findings import Findings
from sigmahat.regression.designs import weighted
from sigmahat.study.designs import by_name
from sigmahat.study.forward import compare_forward
from sigmahat.study.ranking import Comparison, Score, log_likelihoods, rank, width_notes
from sigmahat.study.runner import seeded

_LEAST_ROWS = 10
_ENOUGH_VALUES = 5  # of a column, among the training rows
_MOST_DENSE_COLUMNS = 300
_FIGURES = ["risk", "condition_number", "seconds"]


class _Split(NamedTuple):
    training: IntArray
    held_out: IntArray
    columns: IntArray


class _Score(NamedTuple):
    log_likelihoods: FloatArray
    returns: FloatArray
    condition_number: float
    seconds: float


def compare(
    X: TableLike,
    estimators: Any = None,
    *,
    forward: bool = False,
    n_folds: int = 5,
    window: int = 252,
    refit_every: int = 21,
    clean: bool = True,
    n_jobs: int | None = None,
) -> Comparison:
    """Rank covariance estimators on the rows of a table that they did not see.

    The folds are runs of consecutive rows. Estimators are fitted to the rows as
    they are, with their empty cells and outliers, and held-out rows are scored on
    the cells that they have. The cost is `n_folds` fits of each estimator.

    With ``forward=True`` the rows are in time order, oldest first, and each is scored
    by a forecast from earlier rows alone. `Forecast`, and other libraries' estimators
    with ``partial_fit``, are updated row by row. The rest are refitted to a window.

    Parameters
    ----------
    X : table of shape (n, p)
    estimators : list or dict, optional
        Ours, or any objects with ``fit`` and ``covariance_``. By default, one of each
        family that suits the table's shape, and scikit-learn's ``LedoitWolf``.
    forward : bool, default=False
        Walk forward, in place of folds. Scoring starts after `window` rows, or half
        of a short table, and takes the columns with 60 values in the window.
    n_folds : int, default=5
    window, refit_every : int, default=252 and 21
        Walking forward, the rows of each refit, and the rows between refits.
    clean : bool, default=True
        Do not score the rows and cells that `Auto` takes for errors. Otherwise a few
        of them decide the ranking, in favour of whatever they inflate most.
        Walking forward, only splits and stale zeros are passed over.
    n_jobs : int, optional
        Threads. None uses every core where that pays.

    Returns
    -------
    Comparison
        The `table`, best first, the `best` estimator, and a walk's `history`.

    Examples
    --------
    >>> from sigmahat import simulate
    >>> X, _ = simulate.scenario(60, 30, "factors")
    >>> compare(X, [Empirical(), POET()]).best
    POET()
    """
    values, labels = read_matrix(X)
    n_folds = check_integer("n_folds", n_folds, minimum=2)
    window = check_integer("window", window, minimum=_ENOUGH_VALUES)
    refit_every = check_integer("refit_every", refit_every, minimum=1)
    if estimators is not None:
        named = _check_estimators(estimators)
    else:
        named = _forward_defaults(values, window) if forward else _defaults(values)
    with labels.naming_errors(), allowing_threads(n_jobs):
        check_rows(values, _LEAST_ROWS, "compare")
        if forward:
            return compare_forward(values, labels, named, window, refit_every, clean)
        check_observed(values)
        scored, notes = _without_errors(values) if clean else (values, [])
        splits, thin = _splits(values, scored, n_folds)
    tasks = [
        (seeded(estimator, 0), split, split is splits[-1])
        for estimator in named.values()
        for split in splits
    ]
    seconds = len(tasks) * (0.005 + 10 * fit_seconds(*values.shape))
    with allowing_threads(n_jobs):
        scores = iter(
            parallel_map(_score, tasks, values, scored, n_jobs=None, seconds=seconds)
        )
    pooled = {name: _pooled([next(scores) for _ in splits]) for name in named}
    notes = notes + thin + width_notes(values.shape[1])
    return rank(named, pooled, _FIGURES, labels, notes)


def _forward_defaults(X: FloatArray, window: int) -> dict[str, Any]:
    """Return `Forecast`, and those that are quick enough to refit many times."""
    rivals = [Auto(), LinearShrinkage(), NonlinearShrinkage(), POET()]
    enough = min(window, len(X) // 2) > 1.25 * X.shape[1] + 2
    return by_name("estimators", [Forecast(), *rivals, *([Empirical()] * enough)])


def _defaults(X: FloatArray) -> dict[str, Any]:
    """Leave out what must fail on a table like this, or would take far the longest."""
    (n, p), whole = X.shape, not has_gaps(X)
    suited = [
        (Auto(), True),
        (Empirical(), n > 1.25 * p + 2),
        (LinearShrinkage(), True),
        (NonlinearShrinkage(), True),
        (RidgePrecision(), n >= 25),
        (POET(), True),
        (Thresholded(), p <= 1000),
        (GraphicalLasso(), p <= 100),
        (LinearShrinkage(pilot=Pairwise()), n * p**2 <= 2e7),
        (MCD(), whole and n >= 5 * p and p <= 50),
        (LedoitWolf(store_precision=False), whole and p <= 2000),
    ]
    named = by_name("estimators", [each for each, suits in suited if suits])
    return {name.replace("store_precision=False", ""): named[name] for name in named}


def _check_estimators(given: Any) -> dict[str, Any]:
    estimators = by_name("estimators", given)
    for name, each in estimators.items():
        if (
            isinstance(each, type)
            or not learns_from_rows(each)
            or not hasattr(each, "fit")
        ):
            raise ParameterError(
                f"{name} cannot be fitted to each fold. Give estimators that learn "
                "from rows, such as [Auto(), POET()]."
            )
    return estimators


def _without_errors(X: FloatArray) -> tuple[FloatArray, list[Note]]:
    found = Findings.of(Sample(X))
    cells, rows = found.errors.mask(X.shape), np.flatnonzero(found.gross)
    if not len(rows) and not cells.any():
        return X, []
    text = (
        f"Did not score {counted(len(rows), 'gross row')} and "
        f"{counted(int(cells.sum()), 'wrong value')}; the estimators still saw them."
    )
    note = Note("not_scored", text, rows=rows, cells=int(cells.sum()))
    return np.where(cells | found.gross[:, None], np.nan, X), [note]


def _splits(
    X: FloatArray, scored: FloatArray, n_folds: int
) -> tuple[list[_Split], list[Note]]:
    """Return the folds that have something to score, and a note on thin columns."""
    splits, thin = [], np.zeros(X.shape[1], bool)
    for training, held_out in contiguous_folds(len(X), n_folds):
        usable = usable_columns(X[training], _ENOUGH_VALUES)
        thin |= ~usable
        held_out = held_out[~np.isnan(scored[held_out][:, usable]).all(axis=1)]
        if len(held_out):
            splits.append(_Split(training, held_out, np.flatnonzero(usable)))
    if sum(len(split.held_out) for split in splits) < 2:
        raise TooFewRowsError(
            "No column has enough varying values once rows are held out. "
            "Supply more rows."
        )
    text = "Left {columns} out of folds that had too few varying values to fit."
    note = Note("thin_columns", text, columns=np.flatnonzero(thin))
    return splits, [note] if thin.any() else []


def _score(
    X: FloatArray, scored: FloatArray, task: tuple[Any, _Split, bool]
) -> _Score | Exception:
    estimator, (training, held_out, columns), is_last = task
    rows, new = only(X[training], columns), only(scored[held_out], columns)
    try:
        with within(training, columns):
            start = time.perf_counter()
            estimate = estimate_with(estimator, rows)
            estimate.scatter.solve(np.ones(len(columns)))  # some fits put this off
            seconds = time.perf_counter() - start
            return _Score(
                log_likelihoods(estimate, new),
                _least_risk_returns(estimate.scatter, new),
                _condition_number(estimate.standardized()[0]) if is_last else np.nan,
                seconds,
            )
    except Exception as error:
        return error.with_traceback(None)


def _least_risk_returns(scatter: Scatter, X: FloatArray) -> FloatArray:
    """Return each row's return on the minimum-variance portfolio of its own cells."""
    ones = np.where(np.isnan(X), np.nan, 1.0) if has_gaps(X) else np.ones_like(X[:1])
    weights = weighted(scatter, ones)
    return np.nansum(weights * X, axis=1) / weights.sum(axis=1)


def _condition_number(scatter: Scatter) -> float:
    if scatter.size <= _MOST_DENSE_COLUMNS:
        return float(np.linalg.cond(scatter.to_dense()))
    start, product = np.random.default_rng(0).standard_normal(scatter.size), 1.0
    for multiply in (scatter.__matmul__, scatter.solve):
        operator = LinearOperator(scatter.shape, multiply, dtype=float)
        product *= eigsh(operator, 1, v0=start, tol=1e-2, return_eigenvectors=False)[0]
    return float(product)


def _pooled(folds: list[Any]) -> Score | Exception:
    """Return the score of all the folds, or the first error among them."""
    if errors := [each for each in folds if isinstance(each, Exception)]:
        return errors[0]
    likelihoods, returns, conditions, seconds = zip(*folds, strict=True)
    figures = np.concatenate(returns).std(ddof=1), conditions[-1], min(seconds)
    return Score(np.concatenate(likelihoods), figures)
