"""The base of the covariance estimators, and the one way to fit any of them."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from sigmahat._core.sample import Sample, as_sample
from sigmahat._core.table import (
    Footprint,
    TableEstimator,
    can_refit,
    check_takes_weights,
    inner_estimator,
    offering_weights,
)
from sigmahat._data.labels import Labels
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_choice
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.matrix import Dense, Estimate, Scatter
from sigmahat.matrix.cholesky import to_correlation
from sigmahat.matrix.moments import centre

__all__ = [
    "CovarianceEstimator",
    "Footprint",
    "TableEstimator",
    "can_refit",
    "estimate_with",
    "for_refits",
    "needs_factors",
    "offering_weights",
]


@stored(
    estimate_="p",
    location_="p",
    scatter_="p p",
    support_="n",
    cells_="n p",
    raw_support_="n",
    raw_location_="p",
    raw_covariance_="p p",
)
class CovarianceEstimator(TableEstimator):
    """Base of the covariance estimators. A subclass implements `_estimate`.

    Attributes
    ----------
    location_ : ndarray of shape (p,)
    covariance_, precision_ : ndarray of shape (p, p)
        Built when first read.
    scatter_ : Scatter
        The covariance in its own form, which may be far smaller than p x p.
    notes_ : list of Note
        Everything that was dropped, filled, repaired or chosen.
    """

    # With `_estimate`, `_entries` and the flags of `TableEstimator`, this is all that
    # a regulariser asks of its pilot.
    _needs_factors: ClassVar[bool] = False

    def _estimate(self, sample: Sample) -> Estimate:
        """Estimate from a checked sample, changing neither it nor ``self``."""
        raise NotImplementedError

    def _entries(self, sample: Sample) -> Estimate:
        """Estimate for a caller that reads entries and needs no definiteness.

        Correlations that were estimated one by one come with the detail ``"noise"``,
        for `repair_estimate`.
        """
        return self._estimate(sample)

    def _for_refits(self, sample: Sample, estimate: Estimate) -> tuple[Any, Sample]:
        """Return what to refit on folds of a fitted sample, and the rows to use."""
        return self, sample

    @offering_weights
    def fit(
        self,
        X: TableLike,
        y: TableLike = None,
        sample_weight: TableLike = None,
        *,
        factors: TableLike = None,
    ) -> Self:
        """Fit to a table whose rows are observations, and return the estimator.

        Weights and factors are matched to the rows by label if both have row
        labels, and else by position.

        Parameters
        ----------
        X : array or frame of shape (n, p)
        y : ignored
            But a `FactorModel` takes it for `factors`, as a pipeline passes them.
        sample_weight : array or series of shape (n,), optional
            Relative weights: their scale changes nothing, and a zero removes the
            row. An estimator that cannot take them refuses them.
        factors : array or frame of shape (n, k), optional
            Observed factors, for a `FactorModel` or an estimator with one as its pilot.
        """
        if needs_factors(self):
            factors = y if factors is None else factors
        elif factors is not None:
            raise ParameterError(
                f"{type(self).__name__} has no use for factors. Fit a FactorModel, "
                "or pass one as the pilot."
            )
        side = {"sample_weight": sample_weight, "factors": factors}
        with self._sampling(X, **side) as (sample, origin):
            self._keep(origin.estimate(self._estimate(sample)), origin.labels)
        return self

    def _keep(self, estimate: Estimate, labels: Labels) -> None:
        self.estimate_ = estimate
        self.location_: FloatArray = estimate.location
        self.scatter_ = estimate.scatter
        self.notes_ = labels.on(estimate.notes)
        for name, value in estimate.details.items():
            setattr(self, f"{name}_", value)

    @property
    def scatter_(self) -> Scatter:
        if "scatter_" not in vars(self):
            self._check_fitted()
        # Named here, since a fit may be loaded as well as made.
        scatter: Scatter = vars(self)["scatter_"]
        vars(scatter)["names"] = vars(self).get("_labels", Labels()).columns
        return scatter

    @scatter_.setter
    def scatter_(self, scatter: Scatter) -> None:
        self.__dict__["scatter_"] = scatter

    # Neither is a view: some optimisers scale the matrix they are given in place.
    @cached_property
    def covariance_(self) -> FloatArray:
        self._check_fitted()
        return np.require(self.scatter_.to_dense(), requirements=["C", "O"])

    @cached_property
    def precision_(self) -> FloatArray:
        self._check_fitted()
        with self._labels.naming_errors():
            return np.require(self.scatter_.dense_inverse(), requirements=["C", "O"])

    def mahalanobis(self, X: TableLike) -> FloatArray:
        """Return each row's squared Mahalanobis distance, on its observed cells."""
        with self._applying(X) as (values, _):
            return self.estimate_.squared_distances(values)

    def score(self, X: TableLike, y: object = None) -> float:
        """Return the mean Gaussian log-likelihood of the rows' observed cells."""
        with self._applying(X) as (values, _):
            return float(self.estimate_.log_likelihoods(values).mean())

    def to_frame(self, which: str = "covariance") -> Any:
        """Return the ``"covariance"``, ``"precision"`` or ``"correlation"``, labelled.

        The frame is of the library that the data came in, or polars for an array.
        """
        check_choice("which", which, ["covariance", "precision", "correlation"])
        if which == "correlation":
            with self._labels.naming_errors():
                matrix = to_correlation(self.covariance_)[0]
        else:
            matrix = getattr(self, f"{which}_").copy()
        return self._labels.frame(matrix, self._labels.columns)


def estimate_with(
    estimator: Any, data: Sample | FloatArray, *, entries: bool = False
) -> Estimate:
    """Fit one of our estimators, or any object with ``fit`` and ``covariance_``.

    The estimator itself stays unfitted. With ``entries=True`` the caller only
    reads entries, so a pairwise matrix may come by tiles and unrepaired.
    """
    sample = as_sample(data)
    X, weights = sample.values, sample.weights
    if isinstance(estimator, CovarianceEstimator):
        sample = estimator._checked(sample)
        if entries:
            return estimator._entries(sample)
        estimator._check_memory(sample)
        with estimator._threads():
            return estimator._estimate(sample)
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise ParameterError(
            "Expected a covariance estimator such as Empirical(), or any object "
            f"with fit and covariance_, but got {estimator!r}."
        )
    fitted = clone(estimator, safe=False)
    if weights is None:
        fitted.fit(X.copy())
    else:
        check_takes_weights(estimator)
        fitted.fit(X.copy(), sample_weight=weights / weights.mean())
    matrix = np.asarray(getattr(fitted, "covariance_", np.nan), dtype=np.float64)
    if matrix.shape != (X.shape[1],) * 2 or not np.isfinite(matrix).all():
        raise ParameterError(
            f"After fit, {type(estimator).__name__} has no finite covariance_ of "
            f"shape {(X.shape[1],) * 2}. Use an estimator that does."
        )
    location = getattr(fitted, "location_", None)
    location = (
        centre(X, weights)[1] if location is None else np.asarray(location, float)
    )
    return Estimate(location, Dense((matrix + matrix.T) / 2), sample.counts)


def needs_factors(estimator: Any) -> bool:
    """Tell whether an estimator, or one inside it, is fitted to observed factors."""
    if not isinstance(estimator, CovarianceEstimator):
        return False
    return estimator._needs_factors or needs_factors(inner_estimator(estimator))


def for_refits(
    estimator: Any, sample: Sample, estimate: Estimate
) -> tuple[Any, Sample]:
    """Return what to refit on folds of a sample, given its `estimate`."""
    if isinstance(estimator, CovarianceEstimator):
        return estimator._for_refits(sample, estimate)
    return estimator, sample
