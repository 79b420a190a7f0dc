"""Principal components under any covariance estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from sigmahat._core.base import TableEstimator, estimate_with
from sigmahat._data.columns import only
from sigmahat._data.labels import read_matrix
from sigmahat._support.checks import (
    check_choice,
    check_integer,
    check_number,
    check_varying,
    has_gaps,
    within,
)
from sigmahat._support.extremes import empty_rows, extremes
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.auto.estimator import Auto
from sigmahat.estimators.factor.count import MOST_FACTORS, marchenko_pastur
from sigmahat.estimators.robust.reweighting import chi2_quantile
from sigmahat.exceptions import InputError, ParameterError
from sigmahat.matrix.leading import leading
from sigmahat.matrix.observed import complete
from sigmahat.scale.columns import median_and_mad

COVERAGE = 0.975
# The 99% point of Tracy and Widom's law. Noise passes the bare edge one time in six.
_MARGIN = 2.02


@stored(
    location_="p",
    scale_="p",
    components_="k p",
    loadings_="p k",
    explained_variance_="k",
    explained_variance_ratio_="k",
    n_components_="k",
    columns_="v < p",
    scatter_="v v",
)
class PrincipalComponents(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator
):
    """The leading eigenvectors of any covariance, for tables with errors and gaps.

    A row's empty cells count as their means given its other cells. A wide covariance
    stays in parts, and is only multiplied. The largest entry of each component is
    positive, as in scikit-learn.

    Parameters
    ----------
    n_components : "auto", int, float or None, default="auto"
        "auto" keeps those that noise as large as the rest would seldom give:
        from 1 to 15. A float is the share of the variance to keep. None keeps all.
    covariance_estimator : covariance estimator, default=None
        None means `Auto`. `Empirical()` gives ordinary PCA.
    whiten : bool, default=False
        Divide each score by its standard deviation.
    standardize : bool, default=False
        Take the components of the correlations, for columns in different units.

    Attributes
    ----------
    components_ : ndarray of shape (k, p)
        Orthonormal rows.
    loadings_ : ndarray of shape (p, k)
        The components times their standard deviations.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (k,)
    n_components_ : int
    location_, scale_ : ndarray of shape (p,)
        The scales are ones unless `standardize`.
    columns_ : ndarray of int
        The columns that vary. The others have no loadings.
    scatter_ : Scatter
        Their covariance, or their correlations.
    score_limit_, orthogonal_limit_ : float
        The `distances` that 2.5% of normal rows exceed.
    notes_ : list of Note

    References
    ----------
    The two distances and their limits are after Hubert, Rousseeuw and Vanden Branden
    (2005), Technometrics 47(1), 64-79.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 10))
    >>> X += 0.1 * rng.standard_normal((200, 10))
    >>> X[0, 0], X[1, 1] = np.nan, 1000
    >>> PrincipalComponents().fit_transform(X).shape
    (200, 2)
    """

    def __init__(
        self,
        n_components: float | str | None = "auto",
        covariance_estimator: Any = None,
        whiten: bool = False,
        *,
        standardize: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_estimator = covariance_estimator
        self.whiten = whiten
        self.standardize = standardize

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Fit to a table whose rows are observations; `y` is ignored."""
        with self._fitting(X) as (values, labels):
            n_samples, notes = self._fit_scatter(values)
            variances, vectors = self._choose(n_samples)
            largest = np.abs(vectors).argmax(axis=0)
            signs = np.sign(vectors[largest, range(len(variances))])
            self.n_components_ = len(variances)
            self.components_ = np.zeros((len(variances), values.shape[1]))
            self.components_[:, self.columns_] = (vectors * signs).T
            self.loadings_ = self.components_.T * np.sqrt(variances)
            self.explained_variance_ = variances
            self.explained_variance_ratio_ = variances / self.scatter_.diagonal().sum()
            self.score_limit_ = chi2_quantile(len(variances), COVERAGE) ** 0.5
            self.orthogonal_limit_ = _orthogonal_limit(self._distances(values)[1])
            text = (
                f"Kept {counted(len(variances), 'component')}, with "
                f"{self.explained_variance_ratio_.sum():.1%} of the variance."
            )
            self.notes_ = labels.on([*notes, Note("components", text)])
        return self

    def transform(self, X: TableLike) -> FloatArray:
        """Return the scores, of shape (n, k)."""
        with self._applying(X) as (values, _):
            scores = self._centred(values) @ self.components_.T
        return scores / np.sqrt(self.explained_variance_) if self.whiten else scores

    def inverse_transform(self, X: TableLike) -> FloatArray:
        """Return the rows, of shape (n, p), that these scores stand for."""
        self._check_fitted()
        scores = read_matrix(X)[0]
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"Expected the scores of {counted(self.n_components_, 'component')}, "
                f"not {counted(scores.shape[1], 'column')}. Pass what transform gave."
            )
        directions = self.loadings_.T if self.whiten else self.components_
        return scores @ directions * self.scale_ + self.location_

    def distances(self, X: TableLike) -> Any:
        """Return a frame of each row's distances, which are not squared.

        ``score`` is the Mahalanobis distance within the components, and
        ``orthogonal`` the Euclidean distance from them. Both are NaN for a row with
        no values, and err low for a row with empty cells.
        """
        with self._applying(X) as (values, labels):
            both = np.column_stack(self._distances(values))
        return labels.frame(both, labels.rows, ["score", "orthogonal"])

    def to_frame(self) -> Any:
        """Return the `components_` as a frame, with the table's column names."""
        self._check_fitted()
        return self._labels.frame(self.components_.copy(), self.get_feature_names_out())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fit_scatter(self, X: FloatArray) -> tuple[float, list[Note]]:
        """Fit the columns that vary; return the sample size and the notes."""
        (low, self.location_), self.scale_ = extremes(X), np.ones(X.shape[1])
        widths = self.location_ - low
        if not widths.any():
            check_varying(widths)
        used = self.columns_ = np.flatnonzero(widths)
        given = self.covariance_estimator
        with within(None, used):
            fit = estimate_with(Auto() if given is None else given, only(X, used))
        self.location_[used] = fit.location
        self.scatter_ = fit.scatter
        if self.standardize:
            self.scatter_, self.scale_[used] = fit.standardized()
        notes = [note.within(columns=used) for note in fit.notes]
        if not widths.all():
            text = "The values are constant in {columns}, so the loadings there are 0."
            notes.append(Note("constant", text, columns=np.flatnonzero(widths == 0)))
        return fit.n_effective, notes

    def _choose(self, n_samples: float) -> tuple[FloatArray, FloatArray]:
        """Return the variances and the directions of the components to keep."""
        wanted, scatter = self.n_components, self.scatter_
        trace, p = scatter.diagonal().sum(), scatter.size
        if wanted is None:
            return leading(scatter, p)
        if isinstance(wanted, Integral):
            count = check_integer("n_components", wanted, minimum=1)
            variances, vectors = leading(scatter, count)
            if len(variances) < count:
                raise ParameterError(
                    f"n_components is {count}, but the covariance has rank "
                    f"{len(variances)}. Ask for fewer."
                )
            return variances, vectors
        count = MOST_FACTORS + 1
        variances, vectors = leading(scatter, count)
        if isinstance(wanted, str):
            check_choice("n_components", wanted, ["auto"])
            count = max(1, marchenko_pastur(variances, trace, n_samples, p, _MARGIN))
        else:
            enough = trace * check_number("n_components", wanted, 0, 1, ends="()")
            while variances.sum() < enough and len(variances) == count:
                count *= 4
                variances, vectors = leading(scatter, count)
            count = int(np.searchsorted(variances.cumsum(), enough)) + 1
        return variances[:count], vectors[:, :count]

    def _centred(self, X: FloatArray) -> FloatArray:
        """Return the rows about the location, in units of the scales, and complete."""
        centred = (X - self.location_) / self.scale_
        if has_gaps(centred):
            varying = only(centred, self.columns_)
            centred[:, self.columns_] = complete(self.scatter_, varying)
            np.nan_to_num(centred, copy=False)
        return centred

    def _distances(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        centred = self._centred(X)
        scores = centred @ self.components_.T
        inside = np.sqrt(scores**2 @ (1 / self.explained_variance_))
        away = np.linalg.norm(centred - scores @ self.components_, axis=1)
        away[away < 1e-10 * np.linalg.norm(scores, axis=1)] = 0  # only rounding
        empty = empty_rows(X)
        inside[empty] = away[empty] = np.nan
        return inside, away


def _orthogonal_limit(distances: FloatArray) -> float:
    """Return the limit under which the cube root of a χ² is normal, set robustly."""
    roots = distances[~np.isnan(distances)] ** (2 / 3)
    (centre,), (spread,) = median_and_mad(roots[:, None])
    return float((centre + spread * ndtri(COVERAGE)) ** 1.5)
