"""How many factors a spectrum shows."""

import numpy as np

from sigmahat._support.types import FloatArray

MOST_FACTORS = 15


def bai_ng(values: FloatArray, trace: float, n: float, p: int) -> int:
    """Minimise log(variance left) + K (n + p) / (n p) log min(n, p).

    `values` are the largest eigenvalues, descending: more than `MOST_FACTORS`
    of them, or else all that are not zero.
    """
    left = _variance_left(values, trace, _most(values, n, p, share=5))
    penalty = (n + p) / (n * p) * np.log(min(n, p))
    return int(np.argmin(np.log(left) + penalty * np.arange(len(left))))


def eigenvalue_ratio(values: FloatArray, trace: float, n: float, p: int) -> int:
    """Find the steepest drop; Ahn and Horenstein's mock eigenvalue allows K = 0."""
    most = _most(values, n, p, share=2)
    padded = np.concatenate([[trace / np.log(max(2, min(n, p)))], values[: most + 1]])
    return int(np.argmax(padded[:-1] / padded[1:]))


def marchenko_pastur(
    values: FloatArray, trace: float, n: float, p: int, margin: float = 0.0
) -> int:
    """Count eigenvalues until one is below the edge of noise as large as the rest.

    The edge is raised by `margin` units of Tracy and Widom's law (Johnstone, 2001).
    """
    left = _variance_left(values, trace, _most(values, n, p, share=2))
    noise = left / (p - np.arange(len(left)))
    root = 1 + np.sqrt(p / n)
    edge = root**2 + margin * root * ((n**-0.5 + p**-0.5) / n**1.5) ** (1 / 3)
    above = values[: len(left)] > noise * edge
    above[-1] = False
    return int(np.argmin(above))


def count_factors(values: FloatArray, n: float, p: int) -> int:
    """Count a correlation matrix's factors. In small tables one test alone errs."""
    return min(bai_ng(values, p, n, p), marchenko_pastur(values, p, n, p))


CRITERIA = {
    "auto": bai_ng,
    "bai-ng": bai_ng,
    "eigenvalue-ratio": eigenvalue_ratio,
    "marchenko-pastur": marchenko_pastur,
}


def _most(values: FloatArray, n: float, p: int, share: int) -> int:
    """Return the most factors to consider: near the rank every criterion breaks."""
    rank = len(values) if len(values) <= MOST_FACTORS else min(n - 1, p)
    return int(min(MOST_FACTORS, rank // share))


def _variance_left(values: FloatArray, trace: float, most: int) -> FloatArray:
    """Return the variance left by 0, 1, ... `most` factors, while any is."""
    left = trace - np.concatenate([[0], values[:most].cumsum()])
    return left[left > 0]
