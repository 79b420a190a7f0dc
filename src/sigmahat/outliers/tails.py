"""Are the tails heavy, or is there a separate group? The ordinary rows decide.

Under multivariate t data, distances follow an F law with a small `nu`. That shows
among the smallest distances too, which no outlier can reach.
"""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, fdtr, fdtrc, zeta

from sigmahat._types import FloatArray
from sigmahat.outliers.laws import NullLaw

# Twice the gain in log-likelihood that normal data pass once in a hundred times.
SIGNIFICANT_GAIN = 5.4
_TRUSTED_SHARE = 0.75
_LEAST_NU = 2.0
_MOST_POINTS = 400


def choose_law(
    distances: FloatArray, n_ordinary: int, gaussian: NullLaw, tails: str
) -> NullLaw:
    """Return `gaussian`, or a heavy-tailed law if asked for or if the test finds one.

    Only the `n_ordinary` smallest distances are known to be free of outliers.
    """
    if tails == "gaussian":
        return gaussian
    ordered = np.sort(distances)
    trusted = int(_TRUSTED_SHARE * len(ordered))
    if tails == "auto":
        ordinary = ordered[:n_ordinary]
        if not _overdispersed(ordinary, gaussian):
            return gaussian
        if fit_truncated(ordinary[:trusted], gaussian)[1] < SIGNIFICANT_GAIN:
            return gaussian
    return _fit(ordered[:trusted], gaussian, beyond=len(ordered) - trusted)[0]


def fit_truncated(smallest: FloatArray, gaussian: NullLaw) -> tuple[NullLaw, float]:
    """Fit to sorted distances, saying nothing of how many lie beyond the last.

    Returns the law, and twice its gain in log-likelihood over the Gaussian shape.
    """
    heavy, best = _fit(smallest, gaussian)
    return heavy, 2 * (best - _fit(smallest, gaussian, least_nu=gaussian.nu)[1])


def _overdispersed(distances: FloatArray, law: NullLaw) -> bool:
    """Tell cheaply whether the likelihood test has any chance."""
    logs = np.log(distances + 1e-3 * law.scale)
    logs -= logs.sum() / len(logs)
    expected = zeta(2, law.df / 2) + zeta(2, law.nu / 2)  # the variance of log F
    return bool(logs @ logs > expected * (len(logs) + math.sqrt(len(logs))))


def _fit(
    smallest: FloatArray,
    gaussian: NullLaw,
    *,
    beyond: int | None = None,
    least_nu: float = _LEAST_NU,
) -> tuple[NullLaw, float]:
    """Maximise the likelihood over scale and nu: censored if `beyond` is a count."""
    count, df = len(smallest), gaussian.df
    used = min(count, _MOST_POINTS)
    points = smallest[((np.arange(used) + 0.5) * count / used).astype(np.intp)]
    unit = max(float(points[used // 2]), 1e-3 * gaussian.scale)
    points, last = points / unit, smallest[-1] / unit

    def loss(parameters: FloatArray) -> float:
        """Return minus the mean log-likelihood, but for a constant."""
        scale, nu = math.exp(parameters[0]), 1 / parameters[1]
        rate = df / (nu * scale)
        bend = (df + nu) / 2 * np.log1p(rate * points).sum() / used
        density = df / 2 * math.log(rate) - bend - betaln(df / 2, nu / 2)
        if beyond is None:
            return math.log(fdtr(df, nu, last / scale) + 1e-300) - density
        return (
            -beyond / count * math.log(fdtrc(df, nu, last / scale) + 1e-300) - density
        )

    # Beyond 10,000 an F law is a chi-square law, and its density only gets noisy.
    lightest = 1 / min(gaussian.nu, 1e4)
    heaviest = max(lightest, 1 / least_nu)
    start = [0.0, min(heaviest, lightest + 0.1)]
    bounds = [(-3.0, 3.0), (lightest, heaviest)]
    best = minimize(loss, start, method="SLSQP", jac="3-point", bounds=bounds, tol=1e-9)
    law = NullLaw(unit * math.exp(best.x[0]) / df, df, float(1 / best.x[1]), heavy=True)
    return law, -count * float(best.fun)
