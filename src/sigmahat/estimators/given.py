"""A `covariance_estimator` that can be fitted again, and one that is a fixed matrix."""

from typing import Any

from sigmahat._core import table as estimators
from sigmahat._data.labels import Labels
from sigmahat._data.symmetric import read_symmetric
from sigmahat._support.checks import positions
from sigmahat._support.notes import Note
from sigmahat.estimators.pilot.precomputed import Precomputed
from sigmahat.exceptions import IndefiniteError, InputError, SingularError
from sigmahat.matrix import Dense, Scatter, repair


def is_given(estimator: Any) -> bool:
    """Tell whether a `covariance_estimator` is in fact the covariance."""
    if estimator is None or isinstance(estimator, str):
        return False
    return isinstance(estimator, Precomputed) or not hasattr(estimator, "fit")


def learns_from_rows(estimator: Any) -> bool:
    """Tell whether neither the estimator nor any of its pilots is a fixed matrix."""
    return not is_given(estimator) and estimators.learns_from_rows(estimator)


def fit_seconds(n: int, p: int) -> float:
    """Guess roughly how long an estimator takes."""
    return 1e-9 * n * p * min(n, p)


def read_covariance(
    given: Any, table: Labels, size: int | None, invertible: bool = True
) -> tuple[Scatter, Labels, tuple[Note, ...]]:
    """Return a given covariance of a table's `size` columns, matched by name.

    An indefinite matrix is repaired. A singular one is refused if it must be
    `invertible`, since its repair would promise portfolios with almost no risk.
    """
    if isinstance(given, Scatter):
        scatter, labels = given, Labels()
    else:
        bare = given.matrix if isinstance(given, Precomputed) else given
        matrix, labels = read_symmetric(bare)
        scatter, labels = Dense(matrix), Labels(None, labels.columns, labels.backend)
    if labels.columns is not None and table.columns is not None:
        order = positions("the covariance", labels.columns, table.columns)
        scatter = scatter.marginal(order)
    elif size not in (None, scatter.size):
        raise InputError(
            f"The covariance is of {scatter.size} variables, but the data have {size}. "
            "Pass the data that it describes."
        )
    labels = labels if table.columns is None else table
    try:
        with labels.naming_errors():
            scatter.solve(scatter.diagonal())
    except IndefiniteError:
        matrix, notes = repair(scatter.to_dense())
        return Dense(matrix), labels, notes
    except SingularError:
        if invertible:
            raise
    return scatter, labels, ()
