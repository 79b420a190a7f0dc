"""Random streams that stay independent when several steps get one seed."""

import zlib
from numbers import Integral

import numpy as np

from sigmahat._checks import check_random_state
from sigmahat._types import Seed


def stream(random_state: Seed, step: str) -> np.random.Generator:
    """Return a generator as it is given, or for a number the stream of this `step`.

    Otherwise the cells emptied under seed 0 would be the very ones spoilt under it.
    """
    rng = check_random_state(random_state)
    if isinstance(random_state, Integral):
        return np.random.default_rng([int(random_state), zlib.crc32(step.encode())])
    return rng
