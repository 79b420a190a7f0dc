"""The scales by their definitions, slowly, and samples that strain fast versions."""

from fractions import Fraction
from math import ceil, comb

import numpy as np

SIZES = [2, 3, 4, 5, 8, 9, 24, 25, 31, 32, 33, 64, 65, 120, 301]
SHAPES = {
    "normal": lambda z: z,
    "cauchy": lambda z: z / np.roll(z, 1),
    "skewed": np.exp,
    "ties": np.round,
    "decimals": lambda z: z.round(1),
    "binary": lambda z: (z > 0.8) * 1.0,
    "constant": lambda z: 0 * z + 0.1,
    "sorted": np.sort,
    "offset": lambda z: z + 1e15,
    "every magnitude": lambda z: np.sign(z) * np.exp(60 * np.roll(z, 1)),
    "huge": lambda z: z * 1e300,
    "subnormal": lambda z: z * 1e-320,
}


def awkward_samples(shape, sizes):
    rng = np.random.default_rng(0)
    return [SHAPES[shape](rng.standard_normal(n)) for n in sizes]


def pairs(x):
    i, j = np.triu_indices(len(x), 1)
    return x[i], x[j]


def quantile(values, level):
    return np.sort(values)[max(1, ceil(Fraction(str(level)) * len(values))) - 1]


def raw_pn(x, levels=(0.25, 0.75)):
    sums = np.add(*pairs(x))
    return (quantile(sums, levels[1]) - quantile(sums, levels[0])) / 2


def raw_qn(x):
    return np.sort(abs(np.subtract(*pairs(x))))[comb(len(x) // 2 + 1, 2) - 1]


def raw_sn(x):
    high_medians = np.sort(abs(x[:, None] - x))[:, len(x) // 2]
    return np.sort(high_medians)[(len(x) + 1) // 2 - 1]


def raw_mad(x):
    return np.median(abs(x - np.median(x)))


def raw_iqr(x):
    return quantile(x, 0.75) - quantile(x, 0.25)


def raw_tau(x):
    x, unit = x - np.median(x), raw_mad(x)
    if unit == 0:
        return 0.0
    z = (x / unit).clip(-1e3, 1e3)
    centre = np.average(z, weights=np.maximum(0, 1 - (z / 4.5) ** 2) ** 2)
    return unit * np.sqrt(np.minimum((z - centre) ** 2, 9).mean())


def raw_winsorized_variance(x):
    terms = np.subtract(*pairs(x)) ** 2 / 2
    return np.minimum(terms, quantile(terms, 0.75)).mean()
