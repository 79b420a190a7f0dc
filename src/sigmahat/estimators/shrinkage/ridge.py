"""Ridge estimates of the precision matrix, tuned by an estimate of their risk."""

import warnings
from typing import Any

import numpy as np

from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._core.table import learns_from_rows
from sigmahat._support.checks import check_choice, check_number
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.estimators.shrinkage.base import Shrinker
from sigmahat.estimators.shrinkage.ridge_risk import (
    calibrated_ridge,
    frobenius_sums,
    inverse_has_risk,
    ridge_grid,
    spectral_sums,
)
from sigmahat.estimators.shrinkage.spectrum import (
    above_rounding,
    smaller_product,
)
from sigmahat.estimators.shrinkage.targets import Target
from sigmahat.exceptions import DataWarning, ParameterError, SingularError
from sigmahat.matrix import Estimate

_FORMS = ["calibrated", "scaled", "additive", "mixed", "multiplicative"]
_FEW_ROWS = 20


@stored(alphas_="k", risks_="k")
class RidgePrecision(Shrinker):
    """The precision ``a * inv(S + alpha * I)``, for any ratio of p to n.

    The risk ``tr[(precision @ Σ - I)²] / p`` is estimated from the eigenvalues
    of S alone, with no cross-validation, so the whole curve costs one
    decomposition of size min(n, p). The estimate assumes the sample covariance
    of complete, independent rows with light tails, and reads low otherwise.

    Parameters
    ----------
    form : str, default="calibrated"
        Sets the factor a. ``"additive"``: 1. ``"mixed"``: 1 + alpha, which keeps
        the variances. ``"multiplicative"``: alpha, the resolvent
        ``inv(I + S / alpha)``, which stays biased however many rows there are.
        ``"scaled"``: the a of least risk, which overstates variances.
        ``"calibrated"``: the a at which squared distances of new rows average p,
        and the alpha of ``"scaled"``, unless that inflates the variances by half.
    alpha : float or "auto", default="auto"
        The ridge, on the correlation scale if `standardize`. ``"auto"`` takes
        the least risk on the curve.
    pilot : covariance estimator, default=None
        Supplies S and handles empty cells. None means `Empirical()`,
        but with over twice as many columns as rows, factors fill the empty cells.
    standardize : bool, default=True
        Work on the correlation matrix, so that units do not change the answer.
    loss : {"quadratic", "frobenius"}, default="quadratic"
        ``"frobenius"`` is ``tr[(precision - inv(Σ))²] / p``, for n >= p + 5. Its
        level is too noisy to show, so risks are given above the curve's least.

    Attributes
    ----------
    alpha_, factor_, risk_ : float
        The ridge, the factor a, and the estimated risk of the result.
    alphas_, risks_ : ndarray
        The risk curve of this form, on about 200 ascending ridges.

    References
    ----------
    After Serdobolskii, Multivariate Statistical Analysis: A High-Dimensional
    Approach, and Holgersson and Karlsson (2012).

    Examples
    --------
    >>> X = [[0, 1], [2, 5], [4, 3], [6, 7]] * 5
    >>> model = RidgePrecision("mixed", alpha=1.0).fit(X)
    >>> model.covariance_.round(2), model.factor_
    (array([[5.26, 2.11],
           [2.11, 5.26]]), 2.0)
    """

    _min_rows = 4

    def __init__(
        self,
        form: str = "calibrated",
        alpha: float | str = "auto",
        *,
        pilot: Any = None,
        standardize: bool = True,
        loss: str = "quadratic",
    ) -> None:
        self.form = form
        self.alpha = alpha
        self.pilot = pilot
        self.standardize = standardize
        self.loss = loss

    def _estimate(self, sample: Sample) -> Estimate:
        check_choice("form", self.form, _FORMS)
        check_choice("loss", self.loss, ["quadratic", "frobenius"])
        pilot, dof = self._sample_like(sample)
        scatter, scales = pilot.compacted().standardized(self.standardize)
        size = scatter.size
        spectrum = np.linalg.eigvalsh(smaller_product(scatter)).astype(float)[::-1]
        details = self._tune(above_rounding(spectrum, size, dof), size, dof)
        if dof + 1 < _FEW_ROWS:
            warnings.warn(
                f"With {dof + 1} rows, noise in the variances outweighs the risk "
                f"that is estimated. Supply at least {_FEW_ROWS}, or use Auto.",
                DataWarning,
                stacklevel=3,
            )
        # S + alpha I is twice the mean of S and alpha I.
        ridge = Target(np.full(size, details["alpha"]), np.zeros(size))
        scales = scales * np.sqrt(2 / details["factor"])
        estimate = pilot.with_scatter(
            ridge.mixed(scatter, 0.5).scaled(scales), **details
        )
        # The other settings ask for a formula, whatever variances it gives.
        free = (self.form, self.alpha) == ("calibrated", "auto") and self.standardize
        free = free and learns_from_rows(self)
        return within_range(estimate, sample, pilot) if free else estimate

    def _tune(self, eigenvalues: FloatArray, size: int, dof: int) -> dict[str, Any]:
        """Return the fitted attributes."""
        invertible = inverse_has_risk(eigenvalues, size, dof)
        shape = f"{dof + 1} rows of {size} columns have rank {len(eigenvalues)}"
        needs = f"needs full rank and 5 more rows than columns, but {shape}"
        if self.loss == "frobenius" and not invertible:
            raise SingularError(f"loss='frobenius' {needs}. Use loss='quadratic'.")
        alphas = ridge_grid(eigenvalues, size, dof)
        if self.form == "multiplicative":
            alphas = alphas[alphas > 0]
        if (self.alpha, self.form, self.loss) == ("auto", "calibrated", "quadratic"):
            alpha = calibrated_ridge(eigenvalues, size, dof)[0]
        elif self.alpha == "auto":
            leader = "scaled" if self.form == "calibrated" else self.form
            risks = self._curve(leader, alphas, eigenvalues, size, dof)[1]
            alpha = float(alphas[risks.argmin()])
        else:
            alpha = check_number("alpha", self.alpha, 0)
            if alpha == 0 and self.form == "multiplicative":
                raise ParameterError("The multiplicative form needs alpha above 0.")
            if alpha == 0 and not invertible:
                raise SingularError(f"alpha=0 {needs}. Use alpha='auto'.")
        points = np.append(alphas, alpha)
        factors, risks = self._curve(self.form, points, eigenvalues, size, dof)
        risks -= risks[:-1].min() if self.loss == "frobenius" else 0
        risks = risks.clip(0)
        return {
            "alpha": alpha,
            "factor": float(factors[-1]),
            "risk": float(risks[-1]),
            "alphas": alphas,
            "risks": risks[:-1],
        }

    def _curve(
        self,
        form: str,
        alphas: FloatArray,
        eigenvalues: FloatArray,
        size: int,
        dof: int,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the factor a and the raw risk estimate at each ridge."""
        sums = spectral_sums(eigenvalues, dof, alphas)
        if self.loss == "frobenius":
            linear, quadratic = frobenius_sums(eigenvalues, dof, alphas)
        else:
            linear, quadratic = sums.t1, sums.t2
        factors = {
            "multiplicative": alphas,
            "additive": np.ones_like(alphas),
            "mixed": 1 + alphas,
            "scaled": linear.clip(0) / quadratic,
            "calibrated": size / sums.t1,
        }[form]
        return factors, 1 + (factors**2 * quadratic - 2 * factors * linear) / size
