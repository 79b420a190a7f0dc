"""The scikit-learn side of every estimator: a table in, checked and labelled."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sigmahat._core.origin import Origin, read_sample
from sigmahat._core.sample import Sample
from sigmahat._data.labels import (
    LARGEST,
    Labels,
    check_huge_are_outliers,
    check_observations,
    clip_huge,
    read_matrix,
)
from sigmahat._support.blas import serial_blas
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import (
    check_complete,
    check_memory,
    check_observed,
    check_rows,
    has_gaps,
    within,
)
from sigmahat._support.parallel import allowing_threads
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.exceptions import InputError, ParameterError, TooFewRowsError

# Below about this many multiplications, BLAS threads cost more than they save.
_WORTH_BLAS_THREADS = 2e9

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


class Footprint(NamedTuple):
    """The peak of a whole fit, in copies of the table and in square matrices.

    These are of the table's shorter side, unless the fit is `dense` or has to take
    empty cells pair by pair. A short table may need more: `per_column` numbers.
    """

    tables: float = 0
    squares: float = 0
    dense: bool = False
    per_column: float = 0


@stored(
    labels=("_labels", "n p"),
    output=("_sklearn_output_config", ""),
    n_features_in_="p",
    feature_names_in_="p",
)
class TableEstimator(BaseEstimator):
    """An estimator that is fitted to a labelled table and then applied to others."""

    _min_rows: ClassVar[int] = 2
    _accepts_gaps: ClassVar[bool] = True
    _refits: ClassVar[bool] = True  # it learns from the rows, as resampling needs
    _accepts_weights: ClassVar[bool] = False
    # For a robust fit: a value whose square would overflow is passed on as ±1e140.
    _accepts_huge: ClassVar[bool] = False
    # For a fit so quick that turning a frame's columns into rows would double it.
    _accepts_any_order: ClassVar[bool] = False
    _footprint: ClassVar[Footprint] = Footprint()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = inner_estimator(self)
        tags.input_tags.allow_nan = self._accepts_gaps and (
            not isinstance(inner, BaseEstimator) or get_tags(inner).input_tags.allow_nan
        )
        return tags

    def __dir__(self) -> list[str]:
        """Hide what is built when first read: a notebook reads all that is listed."""
        # scikit-learn's own __dir__ reads every attribute too, so it is passed over.
        unbuilt = {
            name
            for name in dir(type(self))
            if isinstance(getattr(type(self), name, None), property | cached_property)
        } - set(vars(self))
        return [name for name in object.__dir__(self) if name not in unbuilt]

    def __sklearn_is_fitted__(self) -> bool:
        return "_labels" in vars(self)

    @contextmanager
    def _fitting(self, X: TableLike) -> Iterator[tuple[FloatArray, Labels]]:
        """Yield the checked table, for a fit that takes nothing else for each row."""
        with self._sampling(X) as (sample, origin):
            yield sample.values, origin.labels

    @contextmanager
    def _sampling(self, X: TableLike, **side: Any) -> Iterator[tuple[Sample, Origin]]:
        """Yield the checked sample. The estimator counts as fitted only on success.

        `side` is the ``sample_weight``, ``groups`` and ``factors`` of `read_sample`.
        Errors raised inside get the table's rows and labels.
        """
        for name in list(vars(self)):
            if name.endswith("_") or name == "_labels":
                del self.__dict__[name]
        if side.get("sample_weight") is not None:
            check_takes_weights(self)
        values, labels = self._read(X, any_order=self._accepts_any_order)
        if learns_from_rows(self):
            check_observations(values, labels)
        check_fixed_columns(self, labels)
        large = values.size * min(values.shape) > _WORTH_BLAS_THREADS
        with labels.naming_errors(), nullcontext() if large else serial_blas():
            sample, origin = read_sample(values, labels, **side)
            with within(origin.rows, None), self._threads():
                sample = self._checked(sample)
                self._check_memory(sample)
                yield sample, origin
        self._name_columns(labels, values.shape[1])

    def _name_columns(self, labels: Labels, count: int) -> None:
        self._labels = labels
        self.n_features_in_ = count
        if labels.columns and all(isinstance(name, str) for name in labels.columns):
            self.feature_names_in_ = np.array(labels.columns, dtype=object)

    @contextmanager
    def _applying(self, X: TableLike) -> Iterator[tuple[FloatArray, Labels]]:
        """Yield new rows, checked against the columns of the fit."""
        self._check_fitted()
        values, labels = self._read(X)
        labels.check_columns(self._labels)
        if values.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {values.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input. Pass the "
                "columns that it was fitted to."
            )
        if labels.columns is None:
            labels = Labels(labels.rows, self._labels.columns, labels.backend)
        with labels.naming_errors(), self._threads():
            yield clip_huge(values) if self._accepts_huge else values, labels

    def _threads(self) -> AbstractContextManager[None]:
        """Offer the estimator's `n_jobs`, if it has one, to large products."""
        has_jobs = "n_jobs" in vars(self)
        return allowing_threads(vars(self)["n_jobs"]) if has_jobs else nullcontext()

    def _read(self, X: TableLike, any_order: bool = False) -> tuple[FloatArray, Labels]:
        largest = np.inf if self._accepts_huge else LARGEST
        with self._threads():
            return read_matrix(X, largest=largest, any_order=any_order)

    def _checked(self, sample: Sample) -> Sample:
        """Return the sample as this estimator takes it, or refuse it."""
        X = sample.values
        self._check_table(X)
        if sample.weights is not None:
            check_takes_weights(self)
            _check_effective_rows(sample, self._min_rows, type(self).__name__)
        if self._accepts_huge and (clipped := clip_huge(X)) is not X:
            check_huge_are_outliers(X)
            X = clipped
        return sample.with_values(
            X if self._accepts_any_order else np.ascontiguousarray(X)
        )

    def _check_memory(self, sample: Sample) -> None:
        """Refuse, before any work, a fit whose peak would be past the budget."""
        (n, p), (tables, squares, _, least) = sample.values.shape, self._footprint
        side = p if squares and p > n and self._goes_dense(sample) else min(n, p)
        check_memory(
            8 * (max(tables * n, least) * p + squares * side**2),
            f"{type(self).__name__} on {n:,} rows of {p:,} columns",
            "Use Auto or fewer columns" if p > n else "Use fewer rows or columns",
        )

    def _goes_dense(self, sample: Sample) -> bool:
        """Tell whether the fit holds p x p matrices, even if there are fewer rows."""
        pairwise = inner_estimator(self) is None and has_gaps(sample.values)
        return self._footprint.dense or pairwise

    def _check_table(self, X: FloatArray) -> None:
        check_rows(X, self._min_rows, type(self).__name__)
        if self._accepts_gaps:
            check_observed(X)
        else:
            check_complete(X, type(self).__name__)

    def _fixed_labels(self) -> Labels:
        """Return the labels of a matrix that was given, and is not learnt."""
        return Labels()

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"{type(self).__name__} is not fitted: call fit first."
            )


class _Offer:
    """A `fit` whose signature has ``sample_weight`` only where weights are taken.

    scikit-learn reads from the signature whether it may pass them.
    """

    def __init__(self, fit: Callable[..., Any]) -> None:
        @functools.wraps(fit)
        def unweighted(*args: Any, **kwargs: Any) -> Any:
            return fit(*args, **kwargs)

        signature = inspect.signature(fit)
        others = [v for k, v in signature.parameters.items() if k != "sample_weight"]
        vars(unweighted)["__signature__"] = signature.replace(parameters=others)
        self.weighted, self.unweighted = fit, unweighted

    def __get__(self, estimator: Any, owner: type[TableEstimator]) -> Any:
        takes = owner._accepts_weights and refuser_of_weights(estimator) is None
        return (self.weighted if takes else self.unweighted).__get__(estimator, owner)


def offering_weights(fit: _Fit) -> _Fit:
    """Decorate a `fit` that some subclasses or pilots make refuse weights."""
    return cast(_Fit, _Offer(fit))


def can_refit(estimator: Any) -> bool:
    """Tell whether `estimator` learns from its rows, as resampling needs."""
    return not isinstance(estimator, TableEstimator) or estimator._refits


def inner_estimator(estimator: Any) -> Any:
    """Return the `pilot` or `covariance_estimator` of one of ours, if it has one."""
    settings = vars(estimator) if isinstance(estimator, TableEstimator) else {}
    return settings.get("pilot", settings.get("covariance_estimator"))


def learns_from_rows(estimator: Any) -> bool:
    """Tell whether neither the estimator nor any inside it is a fixed matrix."""
    inner = inner_estimator(estimator)
    return can_refit(estimator) and (inner is None or learns_from_rows(inner))


def check_fixed_columns(estimator: Any, labels: Labels) -> None:
    """Refuse a table whose columns are not those of a fixed matrix in the estimator."""
    if isinstance(estimator, TableEstimator):
        labels.check_columns(estimator._fixed_labels())
        check_fixed_columns(inner_estimator(estimator), labels)


def refuser_of_weights(estimator: Any) -> Any:
    """Return the estimator, or the one inside it, that cannot take weights; or None."""
    if not isinstance(estimator, TableEstimator):
        fits = hasattr(estimator, "fit")
        return (
            estimator
            if fits and not has_fit_parameter(estimator, "sample_weight")
            else None
        )
    if estimator._accepts_weights:
        return refuser_of_weights(inner_estimator(estimator))
    return estimator


def check_takes_weights(estimator: Any) -> None:
    """Refuse, by name, an estimator that would ignore the weights of the rows."""
    if (refuser := refuser_of_weights(estimator)) is not None:
        raise ParameterError(
            f"{type(refuser).__name__} cannot take weights (sample_weight). Leave them "
            "out, or use an estimator that can, such as Auto, Empirical or StudentT."
        )


def _check_effective_rows(sample: Sample, minimum: int, who: str) -> None:
    """Refuse weights that a few rows all but monopolise. Sizes count as rounded."""
    way_out = "Use weights that are more even."
    if sample.n_effective < minimum - 0.5:
        raise TooFewRowsError(
            f"{who} needs at least {minimum} rows, but with these weights the table "
            f"is worth {sample.n_effective:.2f}. {way_out}"
        )
    short = np.flatnonzero(sample.counts < 1.5)
    if len(short):
        raise TooFewRowsError(
            f"With these weights, only one value counts in {{columns}}. {way_out}",
            columns=short,
        )
