"""How holdings would have fared: against their value at risk, and in a backtest."""

import numpy as np

from sigmahat._data.labels import Labels
from sigmahat._display.names import abbreviated
from sigmahat._support.notes import counted
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.portfolio import Backtest, Risk
from sigmahat.report.book import Book
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.parts import Point, Section, fill, link, percent, spaced, whole

_MOST_POINTED_OUT = 5


def about_past(book: Book, risk: Risk) -> Section:
    section, (gains, risks) = Section("past", "These holdings in the past"), risk._past
    rows = np.flatnonzero(np.isfinite(gains * risks))
    if not len(rows):
        return section
    gains, risks, today = gains[rows], risks[rows], risk.risk * risk.horizon**0.5
    limits = -risks * risk.value_at_risk(book.level) / today
    span = counted(risk.horizon, book.period)
    chart = Chart(
        "Returns, and their value at risk",
        f"What today's holdings would have gained over {span}, and the limit that the "
        "earlier rows gave. The level is set on these rows, so the breaches are about "
        "as many as they should be. They should also be scattered.",
        _timeline(book, rows),
        _amounts(book, gains, limits),
    )
    x, broken = rows - rows[0], gains < limits
    worst = np.argsort(gains)[:_MOST_POINTED_OUT]
    chart.dots(x[~broken], gains[~broken], "blue", "Return")
    chart.dots(x[broken], gains[broken], "red square", "Breach")
    chart.line(x, limits, "thin", f"Value at risk, {100 * book.level:g}%")
    names = book.labels.row_names(rows[worst])
    chart.point_out(x[worst], gains[worst], abbreviated(names, 16))
    when = f"{'in row' if book.dates is None else 'on'} {whole(names[0])}"
    lead = link("past", "The worst return of these holdings")
    text = fill("{} was {}, {}.", lead, book.amount(gains.min()), when)
    if np.ptp(risks) > 1e-6 * today:
        text = spaced(
            text,
            f"The risk ahead is higher than in {np.mean(risks < today):.0%} of the "
            f"last {counted(len(rows), book.period)}.",
        )
    section.parts.append(chart)
    section.points.append(Point("The past", text))
    return section


def about_backtest(book: Book, replay: Backtest) -> Section:
    returns = np.asarray(replay.returns)
    rows = replay.starts[0] + np.arange(len(returns))
    starts = replay.starts - replay.starts[0]
    growth = np.cumprod(1 + returns)
    fall = np.max(1 - growth / np.maximum.accumulate(growth.clip(1)))
    text = fill(
        "Replayed {} with {}, the rule had a risk of {}. It returned {} in all, and "
        "fell by at most {}. Each rebalancing traded {} of the capital.",
        link("backtest", f"over {counted(len(returns), book.period)}"),
        counted(len(starts), "rebalancing"),
        book.rate(replay.volatility),
        percent(growth[-1] - 1, "+"),
        percent(fall),
        percent(replay.turnover) or "0%",
    )
    if replay.forecast_ratio:
        times = f"{replay.forecast_ratio:.2f} times"
        text = spaced(text, f"Its forecasts were {times} the risk that followed.")
    x, is_log = _timeline(book, rows), bool(growth.min() > 0)
    y = Axis.of_numbers("", np.append(growth, 1), is_log=is_log)
    caption = "After costs, with weights from the past alone at each date."
    gained = Chart("The value of 1 invested", caption, x, y)
    gained.line(rows - rows[0], growth, "blue")
    section = Section("backtest", "Backtest", [gained], [Point("Backtest", text)])
    if replay.forecasts is not None:
        lengths = np.diff(starts, append=len(returns))
        realised = np.sqrt(np.add.reduceat(returns**2, starts) / lengths)
        caption = f"A {book.period}'s risk, in each spell between rebalancings."
        y = _amounts(book, realised, replay.forecasts)
        chart = Chart("Forecast and realised risk", caption, x, y)
        chart.dots(starts, realised, "blue", "Realised")
        chart.line(starts, replay.forecasts, "red", "Forecast")
        section.parts.append(chart)
    return section


def _timeline(book: Book, rows: IntArray) -> Axis:
    """Return an axis that counts from the first of these rows."""
    span = np.arange(rows[0], rows[-1] + 1)
    dates = None if book.dates is None else book.dates[span]
    return Axis.of_rows(Labels(book.labels.row_names(span)), len(span), dates)


def _amounts(book: Book, *values: FloatArray) -> Axis:
    def text(value: float) -> str:
        return f"{value:z,.10g}" if book.in_money else f"{100 * value:z,.6g}%"

    return Axis.of_numbers("", np.concatenate([[0], *values]), text=text)
