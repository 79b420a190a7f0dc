"""Checks of arguments and of what a method needs from its data."""

import difflib
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from sigmahat._support.notes import Note, counted, listed
from sigmahat._support.types import FloatArray, IntArray, Seed
from sigmahat.exceptions import (
    EmptyCellsError,
    LabelError,
    ParameterError,
    SigmahatError,
    TooFewRowsError,
    TooLargeError,
    ZeroScaleError,
)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`, else suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return value
    near = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    options = ", ".join(map(repr, choices))
    raise ParameterError(f"{name} must be one of {options}, not {value!r}.{hint}")


def check_integer(
    name: str, value: Any, *, minimum: int, maximum: float = math.inf
) -> int:
    """Return `value` as an int if it is a whole number within the bounds."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if whole and minimum <= value <= maximum:
        return int(value)
    upper = "up" if maximum == math.inf else f"to {maximum}"
    raise ParameterError(
        f"{name} must be a whole number from {minimum} {upper}, not {value!r}."
    )


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    ends: str = "[]",
) -> float:
    """Return `value` as a float if it is finite and in the interval.

    `ends` is ``"[]"``, ``"(]"``, ``"[)"`` or ``"()"``, as the interval is written.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below and math.isfinite(number):
            return number
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise ParameterError(
        f"{name} must be a finite number in {interval}, not {value!r}."
    )


def check_random_state(random_state: Seed) -> np.random.Generator:
    """Return a generator; None asks for fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_integer("random_state", random_state, minimum=0)
    return np.random.default_rng(random_state)


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse an allocation past the budget: SIGMAHAT_MEMORY_GB, by default 4."""
    budget: Any = os.environ.get("SIGMAHAT_MEMORY_GB", "4")
    with suppress(ValueError):
        budget = float(budget)
    if budget != math.inf:
        check_number("SIGMAHAT_MEMORY_GB", budget, 0)
    if n_bytes > budget * 1e9:
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:.3g} GB, past the budget of {budget:g} GB. "
            f"{way_out}, or raise the budget with SIGMAHAT_MEMORY_GB."
        )


def check_rows(X: FloatArray, minimum: int, who: str, way_out: str = "") -> None:
    """Refuse a table with fewer than `minimum` rows."""
    if len(X) < minimum:
        raise TooFewRowsError(
            f"{who} needs at least {minimum} rows, but the table has "
            f"{counted(len(X), 'row')} (n_samples = {len(X)}) of "
            f"{counted(X.shape[1], 'column')}. {way_out or 'Supply more rows.'}"
        )


def has_gaps(X: FloatArray) -> bool:
    """Tell whether any cell is empty, in one pass and with no mask."""
    return bool(X.size) and math.isnan(X.min())


def check_complete(X: FloatArray, who: str) -> None:
    """Refuse empty cells, and name the estimators that accept them."""
    if has_gaps(X):
        check_observed(X, 1)  # no estimator accepts a wholly empty column
        rows, columns = np.nonzero(np.isnan(X))
        raise EmptyCellsError(
            f"{who} needs complete rows, but found empty (NaN) {{cells}}. "
            "Auto, OutlierDetector, Empirical and Pairwise accept empty cells.",
            rows=rows,
            columns=columns,
        )


def check_observed(X: FloatArray, minimum: int = 2) -> None:
    """Refuse columns with fewer than `minimum` values."""
    # The first rows nearly always settle it.
    if not has_gaps(X[:minimum]) or (~np.isnan(X[:100])).sum(axis=0).min() >= minimum:
        return
    counts = len(X) - np.isnan(X).sum(axis=0)
    for short, amount in [
        (counts == 0, "no"),
        (counts < minimum, f"fewer than {minimum}"),
    ]:
        if short.any():
            raise EmptyCellsError(
                f"There are {amount} values in {{columns}}. Leave such columns out.",
                columns=np.flatnonzero(short),
            )


def check_varying(spread: FloatArray) -> None:
    """Refuse columns whose variance, range or standard deviation is zero."""
    if not (spread > 0).all():
        raise ZeroScaleError(
            "The values are constant in {columns}, so there is no scale to divide "
            "by and no inverse. Leave constant columns out.",
            columns=np.flatnonzero(~(spread > 0)),
        )


@contextmanager
def within(
    rows: IntArray | None, columns: IntArray | None, preface: str = ""
) -> Iterator[None]:
    """Turn an error about ``X[rows][:, columns]`` into one about X."""
    try:
        yield
    except SigmahatError as error:
        cause = error.note.within(rows, columns)
        where: dict[str, Any] = {"rows": cause.rows, "columns": cause.columns}
        text = f"{preface} {cause.template}".lstrip()
        error.note = Note(cause.kind, text, **where, **cause.facts)
        raise


def positions(name: str, given: Any, wanted: Any) -> IntArray:
    """Return where each `wanted` label is among those `given`."""
    found = {label: position for position, label in enumerate(given)}
    if len(found) < len(given):
        raise LabelError(f"The labels of {name} repeat. Make them distinct.")
    missing = [repr(label) for label in wanted if label not in found]
    if missing:
        raise LabelError(
            f"There is nothing in {name} for {listed(missing, len(missing))}. "
            "Supply it, or pass an array to match by position."
        )
    return np.array([found[label] for label in wanted], np.intp)
