"""Whether observed factors price every asset, however many assets there are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmahat._core.table import check_fixed_columns
from sigmahat._data.columns import only, usable_columns
from sigmahat._data.returns import left_out, read_returns
from sigmahat._data.rows import aligned, read_factors
from sigmahat._support.checks import check_rows, within
from sigmahat._support.notes import Note, counted, listed
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import EmptyCellsError
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.pricing.intercepts import Intercepts
from sigmahat.pricing.verdicts import verdict
from sigmahat.regression import Coefficients

_FALSE_DISCOVERY_RATE = 0.05
_SPARE_PERIODS = 5


@dataclass(frozen=True, eq=False, repr=False)
class CAPMResult:
    """What `capm_test` found. Print it for a summary.

    Attributes
    ----------
    pvalue, statistic : float
        The test that every intercept is zero. The statistic is an F ratio for
        ``"grs"``, and otherwise in standard deviations of its null law.
    method : {"grs", "sum_of_squares", "wald"}
    intercepts : Coefficients
        Each tested asset's intercept per period, by least squares.
    betas : ndarray of shape (len(assets), k)
    assets : ndarray of int
        The positions of the columns that were tested.
    notes : list of Note
    """

    pvalue: float
    statistic: float
    method: str
    intercepts: Coefficients
    betas: FloatArray
    assets: IntArray
    notes: list[Note]

    @property
    def standouts(self) -> list[Any]:
        """The assets with an intercept, at a false discovery rate of 5%; best first."""
        pvalues = self.intercepts.pvalues
        found = (pvalues <= discovery_threshold(pvalues, _FALSE_DISCOVERY_RATE)).sum()
        return [self.intercepts.names[i] for i in np.argsort(pvalues)[:found]]

    @property
    def verdict(self) -> str:
        """The outcome of the test at the 5% level, as a sentence."""
        finding = "some intercept is not zero"
        figure = f"statistic {self.statistic:.3g}"
        return verdict(self.pvalue, finding, "the factor model", figure)

    def __repr__(self) -> str:
        (p, k), standouts = self.betas.shape, self.standouts
        names = listed(map(repr, standouts), len(standouts)) or "none"
        lines = [
            f"Test of {counted(k, 'factor')} on {counted(p, 'asset')} ({self.method})",
            self.verdict,
            f"Intercepts that stand out: {names}",
        ]
        return "\n".join([*lines, *self.notes])


def capm_test(
    returns: TableLike, factors: TableLike, covariance_estimator: Any = None
) -> CAPMResult:
    """Test that every asset's regression on the factors has an intercept of zero.

    A complete table of p assets, n periods and k factors with p < n - k gets the
    exact F test of Gibbons, Ross and Shanken. A wider or ragged one gets a sum of
    the assets' squared standardised intercepts, whose null law allows for correlated
    residuals and for volatility that changes. The cost is O(n p k min(n, p k)).

    Parameters
    ----------
    returns : table of shape (n, p)
        Excess returns, serially uncorrelated. NaN means not listed. An asset with
        fewer than k + 5 returns is left out, with a note.
    factors : table of shape (n,) or (n, k)
        Excess returns of traded portfolios. Rows are matched by label if both tables
        have labels, and periods that lack a factor are left out, with a note.
    covariance_estimator : covariance estimator, optional
        Asks for a Wald test that weighs the intercepts by this estimate of the
        residual covariance. It has more power when residuals are strongly correlated,
        but needs a complete table and relies on Gaussian residuals.

    Returns
    -------
    CAPMResult

    References
    ----------
    Gibbons, Ross and Shanken (1989), Econometrica 57(5). The sum of squares is after
    Pesaran and Yamagata (2012), Testing CAPM with a large number of assets.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> market = 0.5 + rng.standard_normal(60)
    >>> returns = market[:, None] + rng.standard_normal((60, 200))
    >>> returns[:, :5] += 1
    >>> result = capm_test(returns, market)
    >>> result.method, result.pvalue < 0.01, sorted(result.standouts)
    ('sum_of_squares', True, [0, 1, 2, 3, 4])
    """
    X, labels, notes = read_returns(returns)
    F, factor_labels = read_factors(factors)
    F = aligned(F, factor_labels.rows, labels.rows, len(X))
    k, lacking = F.shape[1], np.isnan(F).any(axis=1)
    if lacking.any():
        text = "Left out {rows}, for which the factors are missing or incomplete."
        notes += (Note("dropped_rows", text, rows=np.flatnonzero(lacking)),)
    rows, least = np.flatnonzero(~lacking), k + _SPARE_PERIODS
    check_rows(F[rows], least, f"A test of {counted(k, 'factor')}")
    if len(rows) < len(X):
        X, F = X[rows], F[rows]
    assets = np.flatnonzero(usable_columns(X, least))
    if not len(assets):
        raise EmptyCellsError(f"No asset has {least} returns that vary. Supply more.")
    notes += left_out(assets, X.shape[1], least)

    check_fixed_columns(covariance_estimator, labels)
    with labels.naming_errors(), within(rows, assets):
        fit = Intercepts.of(only(X, assets), F)
        method, statistic, pvalue, more = fit.test(covariance_estimator)
    notes += tuple(note.within(rows, assets) for note in more)
    names = labels.column_names(assets)
    return CAPMResult(
        pvalue=float(pvalue),
        statistic=float(statistic),
        method=method,
        intercepts=Coefficients(names, fit.estimates, fit.errors, fit.counts - k - 1),
        betas=fit.betas,
        assets=assets,
        notes=labels.on(notes),
    )
