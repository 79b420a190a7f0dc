"""The page on a portfolio or a book: the risk ahead, and its sources."""

from collections.abc import Iterator

import numpy as np

from sigmahat._support.notes import counted
from sigmahat._support.types import FloatArray
from sigmahat.portfolio import Portfolio, Risk
from sigmahat.report.book import Book
from sigmahat.report.parts import (
    Line,
    Listing,
    Page,
    Point,
    Section,
    bar,
    excerpt,
    fill,
    is_doubt,
    link,
    paragraphs,
    percent,
    sentences,
    series,
    spaced,
    whole,
)
from sigmahat.report.pasts import about_backtest, about_past

_MOST_ASSETS, _MOST_NAMED = 500, 3
_CHANGES = {"errors", "suspect_cells", "dropped_rows"}


def page_on(book: Book, title: str | None) -> Page:
    holdings, read = book.holdings, getattr(book.table, "notes", ())
    notes, kinds = holdings.notes, {note.kind for note in holdings.notes}
    if book.backtest:
        notes += [note for note in book.backtest.notes if note.kind not in kinds]
    sections = [_sources(book)]
    if isinstance(holdings, Risk):
        ahead = list(_losses(book, holdings))
        sections.append(about_past(book, holdings))
    else:
        ahead = list(_promises(book, holdings))
    ahead += paragraphs("With the lag", filter(None, [book.long_run]))
    sections.insert(0, Section("", "", points=ahead))
    if book.backtest:
        sections.append(about_backtest(book, book.backtest))
    changes = [note for note in notes if note.kind in _CHANGES]
    sections.append(Section("", "", points=paragraphs("What was changed", changes)))
    notes = [note for note in notes if note not in changes]
    told = [f"{book.estimator}."] * bool(book.estimator)
    method = [
        *paragraphs("What was read", (n for n in read if not is_doubt(n))),
        *paragraphs("The covariance", told + [n for n in notes if not is_doubt(n)]),
    ]
    doubts = sentences(note for note in [*read, *notes] if is_doubt(note))
    return Page(
        kind="Risk report" if isinstance(holdings, Risk) else "Portfolio report",
        title=title,
        about=_about(book),
        verdict=f"The risk ahead is {book.rate(book.risk)}.",
        is_calm=not doubts,
        doubts=doubts,
        sections=[*sections, Section("method", "Method", method)],
    )


def _about(book: Book) -> str:
    weights = book.holdings._weights
    text = f"{book.goal}. " * bool(book.goal) + (
        f"{(weights > 0).sum():,} long and {(weights < 0).sum():,} short, of "
        f"{counted(len(weights), 'asset')}"
    )
    if book.dates is not None:
        first, last = map(whole, book.labels.row_names([0, len(book.dates) - 1]))
        text += f", on returns from {first} to {last}"
    return f"{text}. Risk is the standard deviation of the return."


def _losses(book: Book, risk: Risk) -> Iterator[Point]:
    span = counted(risk.horizon, book.period)
    yield Point(
        "Losses",
        f"Over {span}, there is a {100 * (1 - book.level):.3g}% chance of losing more "
        f"than {book.amount(risk.value_at_risk(book.level))}: the value at risk. Such "
        f"losses average {book.amount(risk.expected_shortfall(book.level))}: the "
        "expected shortfall.",
    )
    if risk.active:
        error = book.rate(risk.active.risk)
        yield Point("Benchmark", f"The tracking error is {error}.")


def _promises(book: Book, best: Portfolio) -> Iterator[Point]:
    text = "That is by the covariance alone, whose errors the weights exploit."
    if book.is_checked:
        text = (
            "That was checked on returns that the fit had not seen. The covariance "
            f"alone gives {book.rate(best.in_sample_risk)}."
        )
    yield Point("How sure", text)
    if (mean := best.expected_return) is not None:
        text = (
            f"{percent(mean, '+', 3)} a {book.period} in the past, which says little "
            "of the future."
        )
        yield Point("Mean return", text)


def _sources(book: Book) -> Section:
    holdings = book.holdings
    weights, shares = holdings._weights, holdings._shares
    active = holdings.active if isinstance(holdings, Risk) else None
    held = np.flatnonzero((weights != 0) | (active._weights != 0 if active else False))
    held = held[np.argsort(-np.abs(shares[held]), kind="stable")]
    assets = held[:_MOST_ASSETS]
    table = {
        "<Asset": list(map(whole, book.labels.column_names(assets))),
        "Weight": list(map(book.amount, weights[assets])),
        "Share of the risk": _bars(shares[assets]),
    }
    if active:
        table["Less the benchmark"] = list(map(book.amount, active._weights[assets]))
        table["Share of tracking error"] = _bars(active._shares[assets])
    lines = [
        Line(cells, f"asset-{k}")
        for k, cells in enumerate(zip(*table.values(), strict=True))
    ]
    caption = excerpt("largest", len(assets), len(held)) + (
        "The shares are of the variance, and add up to 100%. One below 0 is a hedge."
    )
    listing = Listing("", caption, list(table), lines, 20)
    names = [
        fill("{} ({})", link(line.anchor, line.cells[0]), percent(share))
        for line, share in zip(lines[:_MOST_NAMED], shares[assets], strict=False)
    ]
    text = fill("The largest: {}.", series(names)) if names else "Nothing is held."
    if isinstance(holdings, Risk) and holdings.risk:
        common = (holdings.common_risk / holdings.risk) ** 2
        text = spaced(
            text,
            f"Of the variance, {common:.0%} comes from common factors, and "
            f"{1 - common:.0%} is specific.",
        )
    return Section("sources", "Sources of risk", [listing], [Point("Sources", text)])


def _bars(shares: FloatArray) -> list[str]:
    top = np.abs(shares).max(initial=0) or 1
    return [bar(share / top, percent(share, decimals=1)) for share in shares]
