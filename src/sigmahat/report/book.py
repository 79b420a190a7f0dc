"""What a report on holdings is about, and how it words amounts and periods."""

from dataclasses import dataclass

from sigmahat._data.dated import Dates, dates_of
from sigmahat._data.labels import Labels, Table
from sigmahat._display.axes import in_order
from sigmahat._support.caching import cached_property
from sigmahat._support.types import TableLike
from sigmahat.portfolio import Backtest, Portfolio, Risk
from sigmahat.report.parts import number, percent

_PERIODS = {1: "year", 4: "quarter", 12: "month", 52: "week", 252: "day", 365: "day"}


@dataclass(frozen=True, eq=False)
class Book:
    """Holdings, and what a command knows of them besides.

    Attributes
    ----------
    holdings : Portfolio or Risk
    table : table or None
        The returns, for their dates and the notes on how they were read.
    goal, estimator : str
    level : float
        Of the value at risk.
    long_run : str
        A sentence on the risk over more rows, where a lag makes that differ.
    backtest : Backtest or None
    """

    holdings: Portfolio | Risk
    table: TableLike = None
    goal: str = ""
    estimator: str = ""
    level: float = 0.99
    long_run: str = ""
    backtest: Backtest | None = None

    @property
    def labels(self) -> Labels:
        return self.holdings._model.labels

    @cached_property
    def dates(self) -> Dates | None:
        dated = self.table if isinstance(self.table, Table) else self.labels
        return in_order(dates_of(dated))

    @property
    def period(self) -> str:
        return _PERIODS.get(round(self.holdings.periods_per_year or 0), "row")

    @cached_property
    def is_checked(self) -> bool:
        held = self.holdings
        return isinstance(held, Portfolio) and held._model.validation is not None

    @property
    def risk(self) -> float:
        return self.holdings.risk if self.is_checked else self.holdings._risk

    @property
    def in_money(self) -> bool:
        return isinstance(self.holdings, Risk) and self.holdings._in_money

    def amount(self, value: float) -> str:
        """Return a weight, a gain or a risk: as money, or as a share of the capital."""
        if self.in_money:
            return number(value)
        return percent(value, decimals=2 if abs(value) < 0.1 else 1)

    def rate(self, risk: float) -> str:
        yearly = self.holdings._yearly(risk)
        text = f"{self.amount(risk)} a {self.period}"
        if yearly and self.period != "year":
            text += f", or {self.amount(yearly)} a year"
        return text
