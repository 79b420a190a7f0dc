"""Fisher's linear discriminant, with any estimator of the pooled covariance."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sigmahat._core.base import TableEstimator, estimate_with
from sigmahat._data.columns import only, usable_columns
from sigmahat._data.labels import read_array
from sigmahat._support.checks import check_number, check_rows, has_gaps, within
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.auto.blend import Blend
from sigmahat.discriminant.class_means import (
    class_means,
    class_medians,
    shrunk,
    thresholded,
)
from sigmahat.estimators.shrinkage import NonlinearShrinkage
from sigmahat.exceptions import (
    InputError,
    ParameterError,
    ZeroScaleError,
)
from sigmahat.matrix import Estimate
from sigmahat.matrix.observed import observed_distances


@stored(
    classes_="c",
    priors_="c",
    means_="c p",
    location_="p",
    columns_="used < p",
    scatter_="used used",
    directions_="c used",
    baselines_="c",
    coef_="rules p",
    intercept_="rules",
)
class FisherDiscriminant(ClassifierMixin, TableEstimator):
    """Linear discriminant analysis for tables of any shape, with empty cells.

    A row goes to the class with the greatest ``log(prior) - distance / 2``, where
    the distance is Mahalanobis' squared, from the class mean, on the row's observed
    cells. The covariance is fitted to the rows less their class means. With
    ``Empirical(ddof=0)`` this is scikit-learn's LDA. The cost is one fit of the
    estimator and one solve per class.

    Parameters
    ----------
    covariance_estimator : covariance estimator, default=None
        None means `NonlinearShrinkage`, or with empty cells `Auto` without its
        cleaning; and where much of the difference between class means is noise, they
        are drawn together, with a note. A robust estimator is refitted about the
        class medians, and the rows that it rejects are left out of the means too.
    priors : sequence of float, optional
        For `classes_`, summing to 1. The default is their shares of the rows.
    threshold : float, default=0.0
        A column in which no class mean is this many standard errors from the overall
        mean is taken not to differ. It pays when few of many columns matter; tune
        it with scikit-learn's ``GridSearchCV``.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, p)
        After any shrinking or thresholding.
    coef_, intercept_ : ndarray of shapes (n_classes, p) and (n_classes,)
        Each class's score of a complete row. Two classes have one row, for the
        second against the first.
    columns_ : ndarray of int
        The columns that are used: those that vary within classes.
    scatter_ : Scatter
        Their pooled covariance.
    notes_ : list of Note

    References
    ----------
    Fisher (1936), Annals of Eugenics 7(2). The threshold is after Shao, Wang, Deng
    and Wang (2011), Annals of Statistics 39(2).

    Examples
    --------
    >>> y = np.arange(60) % 2
    >>> X = np.random.default_rng(0).standard_normal((60, 500)) + 0.5 * y[:, None]
    >>> FisherDiscriminant().fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    def __init__(
        self,
        covariance_estimator: Any = None,
        *,
        priors: Any = None,
        threshold: float = 0.0,
    ) -> None:
        self.covariance_estimator = covariance_estimator
        self.priors = priors
        self.threshold = threshold

    def fit(self, X: TableLike, y: Any) -> Self:
        """Fit to a table and each row's class."""
        with self._fitting(X) as (values, labels):
            threshold = check_number("threshold", self.threshold, 0)
            self.classes_, members = _read_classes(y, values)
            self.priors_ = self._read_priors(np.bincount(members) / len(members))
            means, counts, notes = class_means(values, members)
            residuals = values - means[members]
            self.columns_, pooled = self._pool(residuals)
            if "support" in pooled.details:
                # Outliers drag their class's mean, and with it all of its residuals.
                medians = class_medians(values, members, counts)
                self.columns_, pooled = self._pool(values - medians[members])
                kept = np.where(pooled.details["support"][:, None], values, np.nan)
                robust, counts, _ = class_means(kept, members)
                means = np.where(counts > 0, robust, means)
            self.scatter_ = pooled.scatter
            used = self.columns_
            if threshold:
                means[:, used] = thresholded(
                    means[:, used], counts[:, used], self.scatter_, threshold
                )
            elif self.covariance_estimator is None:
                means[:, used], shrinkage = shrunk(
                    means[:, used], members, only(residuals, used), self.scatter_
                )
                notes += shrinkage
            self.means_ = means
            self._keep_rule()
            self.notes_ = labels.on(notes + pooled.notes)
        return self

    def decision_function(self, X: TableLike) -> FloatArray:
        """Return each class's score, or for two classes the log-odds of the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: TableLike) -> Any:
        """Return each row's most probable class."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: TableLike) -> FloatArray:
        """Return the probability of each class: too sure if factors dominate."""
        return special.softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: TableLike) -> FloatArray:
        """Return the logarithm of `predict_proba`, without underflow."""
        return special.log_softmax(self._scores(X), axis=1)

    def _read_priors(self, shares: FloatArray) -> FloatArray:
        if self.priors is None:
            return shares
        priors = read_array(self.priors)[0]
        valid = priors.shape == shares.shape and (priors > 0).all()
        if not valid or abs(priors.sum() - 1) > 1e-6:
            raise ParameterError(
                f"priors must be {len(shares)} positive numbers that sum to 1, one "
                f"for each class in sorted order, not {self.priors!r}."
            )
        return priors.copy()

    def _pool(self, residuals: FloatArray) -> tuple[IntArray, Estimate]:
        """Return the columns that vary within classes, and their covariance."""
        varying = usable_columns(residuals, 2)
        columns = np.flatnonzero(varying)
        if not len(columns):
            raise ZeroScaleError(
                "No column varies within a class, so there is no covariance to "
                "estimate. Supply more rows for each class."
            )
        estimator = self.covariance_estimator
        if estimator is None:
            estimator = Blend() if has_gaps(residuals) else NonlinearShrinkage()
        with within(None, columns):
            fit = estimate_with(estimator, only(residuals, columns))
            fit.scatter.solve(np.ones(len(columns)))  # fails here if it is singular
        notes = tuple(note.within(columns=columns) for note in fit.notes)
        if not varying.all():
            text = "Set aside {columns}, which no class varies in."
            notes = (Note("constant", text, columns=np.flatnonzero(~varying)), *notes)
        return columns, replace(fit, notes=notes)

    def _keep_rule(self) -> None:
        # About the centre, an offset in the data is never squared, and costs no digits.
        self.location_ = self.priors_ @ self.means_
        offsets = (self.means_ - self.location_)[:, self.columns_]
        self.directions_ = self.scatter_.solve(offsets.T).T
        reach = np.einsum("cj,cj->c", offsets, self.directions_)
        self.baselines_ = np.log(self.priors_) - reach / 2
        coef, intercept = self._linear_rule()
        if len(self.classes_) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_ = coef, intercept

    def _linear_rule(self) -> tuple[FloatArray, FloatArray]:
        """Return each class's weights for all the columns, and its constant."""
        coef = np.zeros_like(self.means_)
        coef[:, self.columns_] = self.directions_
        return coef, self.baselines_ - coef @ self.location_

    def _scores(self, X: TableLike) -> FloatArray:
        with self._applying(X) as (values, _):
            coef, intercept = self._linear_rule()
            # With the classes along the rows in memory, sums over them are quick.
            scores = (coef @ values.T).T + intercept
            if has_gaps(scores):
                ragged = np.isnan(scores[:, 0])
                scores[ragged] = self._ragged_scores(values[ragged])
            return scores

    def _ragged_scores(self, X: FloatArray) -> FloatArray:
        centred = (X - self.location_)[:, self.columns_]
        offsets = (self.means_ - self.location_)[:, self.columns_]
        away = [observed_distances(self.scatter_, centred - each) for each in offsets]
        nearer = observed_distances(self.scatter_, centred) - np.array(away)
        return np.log(self.priors_) + nearer.T / 2


def _read_classes(y: Any, X: FloatArray) -> tuple[Any, IntArray]:
    """Return the sorted classes, and the position of each row's among them."""
    if y is None:
        raise InputError(
            "FisherDiscriminant requires y to be passed, but the target y is None."
        )
    try:
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError("Some are NaN or infinite; leave those rows out.")
        check_classification_targets(y)
        classes, members = np.unique(y, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold one class for each row. {error}") from None
    if len(y) != len(X):
        raise InputError(
            f"The table has {counted(len(X), 'row')}, but y has {len(y):,}. "
            "Give one class for each row."
        )
    if len(classes) < 2:
        raise InputError("y holds only one class. Supply rows of two or more.")
    check_rows(X, len(classes) + 1, f"A discriminant of {len(classes)} classes")
    return classes, members
