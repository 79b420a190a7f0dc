"""Are the tails heavy, or is there a separate group? The ordinary rows decide.

Under multivariate t data, distances follow an F law with a small `nu`. That shows
among the smallest distances too, which no outlier can reach.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaln, fdtr, fdtrc, zeta

from sigmahat._types import FloatArray
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.selection import Selection

# Twice the gain in log-likelihood that normal data pass once in a hundred times.
SIGNIFICANT_GAIN = 5.4
_TRUSTED_SHARE = 0.75
_LEAST_NU = 2.0
_MOST_POINTS = 200


def choose_law(
    distances: FloatArray, gaussian: NullLaw, selection: Selection, tails: str
) -> NullLaw:
    """Return `gaussian`, or a heavy-tailed law if asked for or the test finds one."""
    if tails == "gaussian":
        return gaussian
    # Skewed columns pass the test, but leave no normal bulk of three rows in four.
    tails = "heavy" if selection.forced else tails
    ordered = np.sort(distances)
    if tails == "auto" and not _overdispersed(ordered[: selection.size], gaussian):
        return gaussian
    trusted = ordered[: int(_TRUSTED_SHARE * len(ordered))]
    ordinary = trusted[: selection.size]
    law, gain = fit_truncated(ordinary, gaussian)
    # A gap before many far rows speaks against a tail, and the test cannot see it.
    doubt = 3 if len(ordinary) < len(trusted) and selection.is_separated() else 1
    if tails == "auto" and gain < doubt * SIGNIFICANT_GAIN:
        return gaussian
    # The number of far rows sharpens the fit, unless they are too many for a tail.
    tail = law.pvalues(ordinary[-1:])[0]
    far = len(ordered) - len(ordinary)
    if not selection.forced and (far - 5) * (1 - tail) > 5 * len(ordinary) * tail:
        return law
    return _fit(trusted, gaussian, beyond=len(ordered) - len(trusted))[0]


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
    points, last = points / unit, max(smallest[-1] / unit, 1e-9)

    def likelihood(log_scale: FloatArray, weight: FloatArray) -> FloatArray:
        """Return the mean log-likelihood, but for a constant; nu is 1 / weight²."""
        scale, nu = np.exp(log_scale), weight**-2
        rate = df / (nu * scale)
        bend = np.log1p(rate[..., None] * points).sum(axis=-1) * (df + nu) / (2 * used)
        density = df / 2 * np.log(rate) - bend - betaln(df / 2, nu / 2)
        if beyond is None:
            return density - np.log(fdtr(df, nu, last / scale) + 1e-300)
        return density + beyond / count * np.log(fdtrc(df, nu, last / scale) + 1e-300)

    # Beyond 10,000 an F law is a chi-square law, and its density only gets noisy.
    lightest = min(gaussian.nu, 1e4) ** -0.5
    log_scale, weight, best = _climb(
        likelihood, lightest, max(lightest, least_nu**-0.5)
    )
    law = NullLaw(unit * math.exp(log_scale) / df, df, weight**-2, heavy=True)
    return law, count * best


def _climb(
    height: Callable[[FloatArray, FloatArray], FloatArray], low: float, high: float
) -> tuple[float, float, float]:
    """Maximise ``height(x, y)`` for x near 0 and y in [low, high]; return all three.

    A shrinking grid takes a tenth of the time of SciPy's optimisers here, and as
    it only compares heights, rounding in the data does not move its answer.
    """
    x, y, step = 0.0, (low + high) / 2, 0.25
    offsets = np.arange(-3.0, 4.0)
    while step > 1e-3:
        xs = (x + 2 * step * offsets).clip(-3, 3)
        ys = np.unique((y + (high - low) * step * offsets).clip(low, high))
        heights = height(xs[:, None], ys)
        i, j = divmod(int(heights.argmax()), len(ys))
        x, y, step = float(xs[i]), float(ys[j]), step / 2
    return x, y, float(heights[i, j])
