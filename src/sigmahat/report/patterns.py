"""Kinds of error that recur among a table's suspect cells."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sigmahat._support.types import FloatArray, IntArray
from sigmahat.outliers.cells.records import Cells
from sigmahat.report.parts import percent, series
from sigmahat.report.subject import Subject

_LEAST_REPEATS, _MOST_OF_A_KIND = 3, 3
# A slip of the unit leaves a value this close to a power of ten times the expected.
_SLIP_DIGITS = 0.1


class Pattern(NamedTuple):
    """The `members` of a list of cells that look alike, with a name for each."""

    kind: str
    members: IntArray
    names: list[str]
    text: str


def patterns(subject: Subject, cells: Cells) -> list[Pattern]:
    """Return the patterns among the cells, none of which is in two."""
    if subject.are_returns:
        return list(_of_prices(subject, cells)) if subject.table else []
    errors = np.flatnonzero(cells.errors | subject.is_new)
    found = list(_codes(cells, errors))
    for pattern in found:
        errors = np.setdiff1d(errors, pattern.members)
    return found + list(_slips(subject, cells, errors))


def _of_prices(subject: Subject, cells: Cells) -> Iterator[Pattern]:
    from sigmahat.transformers.prices import name_returns

    ratios, is_tick = name_returns(subject.values, cells)
    if len(splits := np.flatnonzero(ratios > 0)):
        kinds, counts = np.unique(ratios[splits], return_counts=True)
        most = [
            f"{counts[k]:,} near {percent(1 / kinds[k] - 1, '+')} ({_terms(kinds[k])})"
            for k in np.argsort(-counts, kind="stable")[:_MOST_OF_A_KIND]
        ]
        text = (
            f"{_returns(len(splits), 'split')} that the prices were not adjusted for: "
            f"{series(most)}{', among others' * (len(kinds) > len(most))}."
        )
        names = [f"split, {_terms(ratio)}" for ratio in ratios[splits]]
        yield Pattern("splits", splits, names, text)
    if len(ticks := np.flatnonzero(is_tick)):
        text = f"{_returns(len(ticks), 'bad tick')}: the price jumps, and comes back."
        yield Pattern("bad ticks", ticks, ["bad tick"] * len(ticks), text)


def _returns(count: int, kind: str) -> str:
    if count == 1:
        return f"1 return looks like a {kind}"
    return f"{count:,} returns look like {kind}s"


def _terms(ratio: float) -> str:
    terms = Fraction(ratio).limit_denominator(100)
    return f"{terms.numerator} for {terms.denominator}"


def _codes(cells: Cells, errors: IntArray) -> Iterator[Pattern]:
    for value, members in _commonest(cells, errors, cells.values[errors]):
        text = (
            f"{len(members):,} of them are exactly {value:.10g}, which may be a code "
            "for a missing value, or a stuck reading."
        )
        yield Pattern("a code", members, ["repeated value"] * len(members), text)


def _slips(subject: Subject, cells: Cells, errors: IntArray) -> Iterator[Pattern]:
    with np.errstate(all="ignore"):
        digits = np.log10(cells.values[errors] / cells.expected[errors])
        powers = digits.round()
        near = (np.abs(digits - powers) < _SLIP_DIGITS) & (powers != 0)
    for power, members in _commonest(cells, errors, np.where(near, powers, np.nan)):
        columns, times = np.unique(cells.columns[members]), f"{10**power:,g} times"
        names = series([subject.column_name(j) for j in columns[:3]], len(columns))
        text = (
            f"{len(members):,} of them, in {names}, are about {times} what was "
            "expected, as after a slip of the unit or the decimal point."
        )
        remarks = [f"{times} the expected"] * len(members)
        yield Pattern("slips of the unit", members, remarks, text)


def _commonest(
    cells: Cells, errors: IntArray, keys: FloatArray
) -> Iterator[tuple[float, IntArray]]:
    """Yield each key that a good share of the errors in its columns have, and those."""
    values, counts = np.unique(keys[~np.isnan(keys)], return_counts=True)
    for k in np.argsort(-counts, kind="stable")[:_MOST_OF_A_KIND]:
        members = errors[keys == values[k]]
        rivals = np.isin(cells.columns[errors], cells.columns[members]).sum()
        if len(members) >= max(_LEAST_REPEATS, rivals / 3):
            yield values[k], members
