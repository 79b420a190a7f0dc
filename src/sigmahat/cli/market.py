"""What the commands on portfolios share: the returns, their estimator, and wording."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import sigmahat as sh
from sigmahat._support.wording import settings_of
from sigmahat.cli.inputs import Input
from sigmahat.cli.methods import Method
from sigmahat.cli.terminal import aligned, section

if TYPE_CHECKING:
    from sigmahat.io.tables import FileTable
    from sigmahat.portfolio import Portfolio, Risk

_MOST_SHOWN = 8
# Long enough for a lag of one row to count nearly in full.
_LONG_RUN = 21


@dataclass(frozen=True)
class Market:
    """A file of returns, or of a covariance, with the `options` that fit to it."""

    table: "FileTable"
    returns: "FileTable | None"
    options: dict[str, Any]
    lines: list[str]

    @classmethod
    def read(
        cls, source: Input, method: Method, factors: Path | None, horizon: int = 1
    ) -> Self:
        given = method.takes_matrix
        table = source.read(returns=not given, matrix=given)
        default = "factor-model" if factors else "forecast"
        estimator = method.build(default, matrix=table)
        if horizon != 1 and hasattr(estimator, "horizon"):
            estimator.horizon = horizon
        options, lines = {"covariance_estimator": estimator}, source.lines_about(table)
        if factors:
            options["factors"], about = source.factors(factors, table)
            lines += about
        return cls(table, None if given else table, options, lines)

    @property
    def method(self) -> str:
        estimator = self.options["covariance_estimator"]
        return "a given matrix" if self.returns is None else settings_of(estimator)

    def report(
        self,
        found: "Portfolio | Risk",
        figures: dict[str, Any],
        title: str,
        **more: Any,
    ) -> Callable[[Path], Path]:
        """Return what writes the report on these holdings, with `more` for `Book`."""

        def write(path: Path) -> Path:
            from sigmahat.report.book import Book
            from sigmahat.report.holdings import page_on

            lag = "".join(long_run_lines(figures["long_run_risk"]))
            book = Book(
                found, self.returns, estimator=self.method, long_run=lag, **more
            )
            return page_on(book, title).write(path)

        return write

    def long_run_risk(self, found: "Portfolio | Risk") -> float | None:
        """Return the risk per period over a month, if one row's misses a lag."""
        horizon = getattr(self.options["covariance_estimator"], "horizon", None)
        if horizon != 1 or not any(note.kind == "lag" for note in found.notes):
            return None
        return sh.portfolio.risk_of(found.weights, self.table, horizon=_LONG_RUN).risk


def per_period(risk: float, yearly: float | None, money: bool = False) -> str:
    """Word a risk, with its yearly rate if there is one."""
    each, annual = (",.2f", ",.2f") if money else (".4g", ".1%")
    text = f"{risk:{each}} per period"
    return f"{text} ({yearly:{annual}} a year)" if yearly else text


def long_run_lines(risk: float | None) -> list[str]:
    if risk is None:
        return []
    return [
        f"{risk:.4g} per period over {_LONG_RUN} rows, with the lag: see --horizon."
    ]


def largest(holdings: Any, by: str, weight_format: str) -> list[str]:
    """Return lines on the holdings that are largest in one column of their frame."""
    held = holdings.filter(holdings["weight"] != 0)
    shown = held.sort(held[by].abs(), descending=True, maintain_order=True)
    rows = [
        (asset, format(weight, weight_format), f"{share:.1%}")
        for asset, weight, share in shown.head(_MOST_SHOWN).rows()
    ]
    return section("Largest", aligned(["asset", "weight", "share of risk"], rows))
