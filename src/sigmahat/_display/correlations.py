"""Correlations of any fitted model, on no more columns than a figure can show."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.exceptions import NotFittedError

from sigmahat._core.base import CovarianceEstimator
from sigmahat._data.labels import Labels, clip_huge, read_matrix
from sigmahat._support.checks import check_varying
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.estimators.pilot import Empirical
from sigmahat.estimators.pilot.empirical import fit_pilot
from sigmahat.exceptions import InputError, LabelError, ParameterError
from sigmahat.matrix import Dense, Scatter
from sigmahat.matrix.cholesky import to_correlation

MOST_COLUMNS = 500
# On the correlation scale, a smaller variance or eigenvalue is rounding.
ROUNDING = 1e-10
# Among fewer columns, likeness of neighbours may be chance.
_LEAST_ORDERED = 12


@dataclass(frozen=True, eq=False)
class Fit:
    """The location, covariance and labels of a fitted model, whatever its class."""

    location: FloatArray | None
    scatter: Scatter
    labels: Labels

    @classmethod
    def of(cls, model: Any) -> Self:
        """Read one of our estimators, or anything with ``covariance_``."""
        if isinstance(model, CovarianceEstimator):
            model._check_fitted()
            return cls(model.location_, model.scatter_, model._labels)
        if hasattr(model, "covariance_"):
            names = list(getattr(model, "feature_names_in_", [])) or None
            scatter = Dense(read_matrix(model.covariance_, largest=np.inf)[0])
            return cls(getattr(model, "location_", None), scatter, Labels(None, names))
        if hasattr(model, "fit") and not hasattr(model, "n_features_in_"):
            raise NotFittedError(f"{model!r} is not fitted: call fit first.")
        raise ParameterError(
            "Expected a fitted covariance estimator, such as Auto().fit(X), but got "
            f"{type(model).__name__}."
        )

    def read(self, X: TableLike) -> tuple[FloatArray, Labels]:
        """Return a table and its labels, if it has the columns of the fit."""
        values, labels = read_matrix(X, largest=np.inf)
        labels.check_columns(self.labels)
        if values.shape[1] != self.scatter.size:
            raise InputError(
                f"The table has {values.shape[1]} columns, but the model was fitted "
                f"to {self.scatter.size}. Pass the table that it was fitted to."
            )
        if labels.columns is None:
            labels = replace(labels, columns=self.labels.columns)
        return clip_huge(values), labels

    def positions(self, columns: Any = None) -> IntArray:
        """Find columns by label, else by position. None takes an even spread."""
        p = self.scatter.size
        if columns is None:
            return np.linspace(0, p - 1, min(p, MOST_COLUMNS)).round().astype(np.intp)
        names = self.labels.column_names(range(p))
        places = dict(enumerate(range(p))) | dict(zip(names, range(p), strict=True))
        columns = [columns] if np.ndim(columns) == 0 else list(columns)
        if unknown := [column for column in columns if column not in places]:
            raise LabelError(
                f"There is no column {unknown[0]!r}. Give labels or positions."
            )
        if not columns:
            raise ParameterError("columns is empty. Give some, or None for all.")
        return np.array([places[column] for column in columns], np.intp)

    def correlations(self, columns: Any = None) -> "Correlations":
        """Return the correlations of these columns, less any that are constant."""
        chosen = self.positions(columns)
        block = self.scatter.block(chosen, chosen)
        varying = block.diagonal() > 0
        if not varying.any():
            check_varying(block.diagonal())
        matrix = to_correlation(block[np.ix_(varying, varying)])[0]
        return Correlations(matrix, chosen[varying], self.scatter.size)


@dataclass(frozen=True, eq=False)
class Correlations:
    """The correlation `matrix` of some `columns` among a `total`."""

    matrix: FloatArray
    columns: IntArray
    total: int

    @property
    def scope(self) -> str:
        """Which columns these are, in words."""
        if len(self.columns) == self.total:
            return f"all {self.total:,} columns" if self.total > 1 else "one column"
        return f"{len(self.columns):,} of the {self.total:,} columns"

    def strongest(self) -> tuple[int, int]:
        """Return the place in `matrix` of the pair that is most correlated."""
        above = np.triu(1 + np.abs(self.matrix), 1)
        return divmod(int(above.argmax()), len(above))

    def spectra(self, X: FloatArray | None) -> dict[str, FloatArray]:
        """Return the positive eigenvalues, and the sample's, by names for a legend."""
        matrices = {"Estimate": self.matrix}
        spectra: dict[str, FloatArray] = {}
        if X is not None:
            sample = fit_pilot(Empirical(), X[:, self.columns], entries=True).scatter
            unrepaired = Fit(None, sample, Labels()).correlations(range(sample.size))
            matrices["Sample"] = unrepaired.matrix
        for name, matrix in matrices.items():
            values = np.asarray(np.linalg.eigvalsh(matrix)[::-1], float)
            lost = np.count_nonzero(values <= ROUNDING)
            name += f" ({lost:,} more at or below 0)" * bool(lost)
            spectra[name] = values[values > ROUNDING]
        return spectra


def is_ordered(correlations: FloatArray) -> bool:
    """Tell whether columns are far closer to their neighbours than to distant ones."""
    if (size := len(correlations)) < _LEAST_ORDERED:
        return False
    near, far = (1 - np.median(correlations.diagonal(k)) for k in (1, size // 3))
    return bool(near < far / 4)


def clustered_order(similarity: FloatArray) -> IntArray:
    """Return an order that puts similar items side by side, by average linkage."""
    if len(similarity) < 3:
        return np.arange(len(similarity))
    distances = squareform((1 - similarity).clip(0), checks=False)
    tidy = len(similarity) <= 100  # turning each branch the best way takes cubic time
    return leaves_list(linkage(distances, "average", optimal_ordering=tidy))
