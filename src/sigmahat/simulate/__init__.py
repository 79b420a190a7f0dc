"""Seeded, simulated data for examples and studies."""

from sigmahat.simulate.factors import FactorMarket, factor_market
from sigmahat.simulate.flaws import (
    with_bad_cells,
    with_delistings,
    with_empty_cells,
    with_entry_and_exit,
    with_outlying_rows,
)
from sigmahat.simulate.models import (
    autoregressive,
    banded,
    equicorrelated,
    factor_covariance,
    random_graph,
    rotated,
    sectors,
)
from sigmahat.simulate.rows import sample, scenario
from sigmahat.simulate.stocks import market

__all__ = [
    "FactorMarket",
    "autoregressive",
    "banded",
    "equicorrelated",
    "factor_covariance",
    "factor_market",
    "market",
    "random_graph",
    "rotated",
    "sample",
    "scenario",
    "sectors",
    "with_bad_cells",
    "with_delistings",
    "with_empty_cells",
    "with_entry_and_exit",
    "with_outlying_rows",
]
