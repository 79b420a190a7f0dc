"""The ratio of mean to standard deviation that many assets have in common."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sigmahat._data.columns import only, usable_columns
from sigmahat._data.labels import Labels
from sigmahat._data.returns import left_out, per_asset, read_returns
from sigmahat._support.checks import check_choice, check_integer
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import InputError, SingularError
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.pricing.verdicts import verdict
from sigmahat.regression import Coefficients
from sigmahat.scale.normal import MAD

_MOST_STEPS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class RatioResult:
    """What `mean_sd_ratio` found. Print it for a table.

    Attributes
    ----------
    estimate, standard_error : float
        The ratio per period, over all assets.
    interval : tuple of float
        Its 95% confidence interval.
    dof : int
        The degrees of freedom of its t law.
    groups : Coefficients or None
        The ratio within each group.
    pvalue : float or None
        The test that all groups have the same ratio, if there are two or more.
    notes : list of Note
    """

    estimate: float
    standard_error: float
    interval: tuple[float, float]
    dof: int
    groups: Coefficients | None
    pvalue: float | None
    notes: list[Note]

    def __repr__(self) -> str:
        lines = [
            f"Mean over standard deviation: {self.estimate:.4g} per period (standard "
            f"error {self.standard_error:.3g}; 95% from {self.interval[0]:.4g} to "
            f"{self.interval[1]:.4g})",
        ]
        if self.groups is not None:
            lines.append(str(self.groups))
        if self.pvalue is not None:
            lines.append(verdict(self.pvalue, "the groups differ", "a common ratio"))
        return "\n".join([*lines, *self.notes])


def mean_sd_ratio(
    returns: TableLike,
    method: str = "robust",
    groups: Any = None,
    *,
    min_periods: int = 12,
) -> RatioResult:
    """Estimate b in ``mean[i] = b * sd[i] + error[i]`` across assets, in O(n p).

    Assets are weighted by their number of returns, which keeps short, failed
    histories from biasing the result. The standard error is clustered by period and
    by asset: with a market factor it falls with the periods, not with the assets.

    Parameters
    ----------
    returns : table of shape (n, p)
        Excess returns, serially uncorrelated. NaN means not listed.
    method : {"robust", "least_squares", "ratio_of_sums"}, default="robust"
        Huber's centre of the assets' own ratios, a regression through the origin,
        or the sum of means over the sum of standard deviations. Only the first
        ignores each column's units, resists a wild return, and allows for the bias
        that skewness and heavy tails cause in short histories.
    groups : sequence, mapping or Series, optional
        Each asset's group, such as its size segment; matched by name if named.
    min_periods : int, default=12
        Assets with fewer returns, or with constant ones, are left out with a note.

    Returns
    -------
    RatioResult

    References
    ----------
    After Holgersson, Karlsson and Mansoor (2012), Estimating mean-standard
    deviation ratios of financial data.

    Examples
    --------
    >>> X = 0.2 + np.random.default_rng(0).standard_normal((240, 50))
    >>> low, high = mean_sd_ratio(X).interval
    >>> low < 0.2 < high
    True
    """
    X, labels, notes = read_returns(returns)
    check_choice("method", method, _METHODS)
    least = check_integer("min_periods", min_periods, minimum=4)
    usable = usable_columns(X, least)
    assets = np.flatnonzero(usable)
    notes += left_out(assets, X.shape[1], least)

    whole = _fit(only(X, assets), method, "The table", least)
    table = _tabulate(["all"], [whole])
    by_group, pvalue = None, None
    if groups is not None:
        members = _members(groups, labels, X.shape[1])
        fits = [
            _fit(only(X, columns[usable[columns]]), method, f"Group {name!r}", least)
            for name, columns in members.items()
        ]
        by_group = _tabulate(list(members), fits)
        pvalue = _agreement(fits) if len(fits) > 1 else None
    low, high = table.intervals()[0].tolist()
    return RatioResult(
        whole.ratio,
        float(table.standard_errors[0]),
        (low, high),
        whole.dof,
        by_group,
        pvalue,
        labels.on(notes),
    )


class _Moments(NamedTuple):
    """Each asset's moments; the last two are sums of powers of standard scores."""

    n: FloatArray
    means: FloatArray
    sds: FloatArray
    third: FloatArray
    fourth: FloatArray


@dataclass(frozen=True, eq=False)
class _Equation:
    """An estimator as the root of a sum of one term per asset."""

    root: float
    terms: FloatArray
    slopes: FloatArray  # the derivatives of each term: in the ratio, negated
    by_mean: FloatArray
    by_sd: FloatArray


@dataclass(frozen=True, eq=False)
class _Fit:
    ratio: float
    by_period: FloatArray  # each period's influence on the ratio
    variance: float
    between_assets: float  # the variance that assets' true differences add
    n_periods: int
    n_assets: int

    @property
    def dof(self) -> int:
        return min(self.n_periods, self.n_assets) - 1


def _least_squares(moments: _Moments) -> _Equation:
    n, means, sds, *_ = moments
    slopes, means = n * sds**2, means / _sd_bias(n)
    root = n @ (means * sds) / slopes.sum()
    terms, by_mean = n * sds * (means - root * sds), n * sds / _sd_bias(n)
    return _Equation(root, terms, slopes, by_mean, n * (means - 2 * root * sds))


def _ratio_of_sums(moments: _Moments) -> _Equation:
    n, means, sds, *_ = moments
    weights = n / _sd_bias(n)
    slopes = weights * sds
    root = n @ means / slopes.sum()
    terms = n * means - root * slopes
    return _Equation(root, terms, slopes, n, -root * weights)


def _robust(moments: _Moments) -> _Equation:
    n, means, sds, third, fourth = moments
    # To first order, mean / sd is off by (3 b kurtosis / 4 - skewness) / 2n beyond its
    # Gaussian bias. No number of assets averages that away.
    skewness = third * n / ((n - 1) * (n - 2))
    kurtosis = (fourth * n * (n + 1) / (n - 1) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    gaussian = _sd_bias(n - 1) * np.sqrt((n - 2) / (n - 1))
    per_mean = gaussian * (1 - 3 * kurtosis / (8 * n)) / sds
    ratios = means * per_mean + skewness / (2 * n)
    root = float(np.median(ratios))
    limit = 2 * np.median(np.abs(ratios - root)) / MAD  # two standard deviations
    for _ in range(_MOST_STEPS):
        terms: FloatArray = np.clip(ratios - root, -limit, limit) * n
        step = terms.sum() / n.sum()
        if abs(step) <= 1e-12 * limit or root + step == root:
            break
        root += step
    inside = np.where(np.abs(ratios - root) <= limit, n, 0.0)
    by_sd = -inside * ratios / sds
    return _Equation(root, terms, inside, inside * per_mean, by_sd)


_METHODS = {
    "robust": _robust,
    "least_squares": _least_squares,
    "ratio_of_sums": _ratio_of_sums,
}


def _sd_bias(n: FloatArray) -> FloatArray:
    """Return the mean standard deviation of n standard Gaussian values."""
    return np.sqrt(2 / (n - 1)) * special.poch((n - 1) / 2, 0.5)


def _fit(X: FloatArray, method: str, who: str, least: int) -> _Fit:
    p = X.shape[1]
    if p < 2:
        raise InputError(
            f"{who} has {counted(p, 'asset')} with {least} returns that vary, and a "
            "common ratio needs 2. Supply more, merge groups, or lower min_periods."
        )
    empty, ones = np.isnan(X), np.ones(len(X))
    Z, observed = np.where(empty, 0, X), (~empty).astype(np.float64)
    n = ones @ observed
    means = ones @ Z / n
    Z -= means
    Z *= observed
    sds = np.sqrt(np.einsum("tj,tj->j", Z, Z) / (n - 1))
    Z *= 1 / sds
    squares = Z**2
    third, fourth = (np.einsum("tj,tj->j", squares, each) for each in (Z, squares))
    equation = _METHODS[method](_Moments(n, means, sds, third, fourth))

    # An observed cell's influence on the ratio is a z + b (z**2 - c).
    slope, c = equation.slopes.sum(), (n - 1) / n
    weights = sds / (slope * np.sqrt(n * (n - 1)))
    a, b = weights * equation.by_mean, weights * equation.by_sd / 2
    by_cell = a**2 @ (n - 1) + 2 * (a * b) @ third + b**2 @ (fourth - n * c**2)
    shares = equation.slopes / slope
    by_period, shared = (
        Z @ (a * w) + squares @ (b * w) - observed @ (b * c * w) for w in (1, shares)
    )
    by_asset = p / (p - 1) * ((equation.terms / slope) ** 2).sum()
    variance = by_period @ by_period + max(0, by_asset - by_cell)
    # The terms lack what all assets share, since the fit absorbs it. That is nothing
    # beside the market's share of the variance, but between groups the market cancels.
    absorbed = by_period @ (2 * shared - by_period * (shares @ shares))
    between = max(0.0, float(by_asset - p / (p - 1) * (by_cell - absorbed)))
    n_periods = int(np.count_nonzero(observed @ n))
    return _Fit(float(equation.root), by_period, variance, between, n_periods, p)


def _tabulate(names: list[Any], fits: list[_Fit]) -> Coefficients:
    ratios, variances, dof = np.array([(f.ratio, f.variance, f.dof) for f in fits]).T
    return Coefficients(names, ratios, np.sqrt(variances), dof)


def _agreement(fits: list[_Fit]) -> float:
    """Return the p-value of Hotelling's test on the differences between groups."""
    contrasts = np.diff(np.eye(len(fits)), axis=0)
    differences = contrasts @ [fit.ratio for fit in fits]
    influence = np.array([fit.by_period for fit in fits])
    covariance = influence @ influence.T + np.diag([f.between_assets for f in fits])
    factor = Cholesky.attempt(contrasts @ covariance @ contrasts.T)
    q = len(differences)
    n_periods = max(fit.n_periods for fit in fits)
    dof = min(n_periods - 1, sum(fit.n_assets - 1 for fit in fits))
    if factor is None or dof < q:
        raise SingularError(
            f"The {len(fits)} groups cannot be compared: they copy each other, or "
            "outnumber the periods. Merge some of them."
        )
    statistic = differences @ factor.solve(differences) * (dof - q + 1) / (dof * q)
    return float(special.fdtrc(q, dof - q + 1, statistic))


def _members(groups: Any, labels: Labels, n_assets: int) -> dict[Any, IntArray]:
    """Return each group's columns, in the order in which the groups appear."""
    members: dict[Any, list[int]] = {}
    for j, name in enumerate(per_asset("groups", groups, labels, n_assets).tolist()):
        if not isinstance(name, str) and str(name) in ("None", "nan", "<NA>", "NaT"):
            with labels.naming_errors():
                raise InputError("No group is given for {columns}.", columns=[j])
        members.setdefault(name, []).append(j)
    return {name: np.array(columns) for name, columns in members.items()}
