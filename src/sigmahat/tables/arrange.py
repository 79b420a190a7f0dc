"""Which column labels the rows, and turning long or sideways tables upright."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sigmahat._checks import check_memory
from sigmahat._types import FloatArray
from sigmahat.exceptions import FileFormatError, LabelError
from sigmahat.notes import Note
from sigmahat.tables.cells import Cells, Kind, nearly_numbers
from sigmahat.tables.dates import as_text, read_dates
from sigmahat.tables.sheet import Sheet, quoted

_DATE_NAME = re.compile(r"(?i)date|datum|datetime|timestamp")
TIME_NAME = re.compile(f"{_DATE_NAME.pattern}|month|quarter|year|period")
_LABEL_NAME = re.compile(r"(?i)#|no\.|id|.*[_ ]id|index|row|rownames|obs|unnamed: 0")
_PROBES = 50


@dataclass(frozen=True, eq=False)
class Upright:
    """Numbers with a row for each observation, in the order of the file."""

    values: FloatArray
    names: list[str]
    rows: pl.Series | None
    notes: list[Note]


def unique_names(names: list[str]) -> tuple[list[str], list[Note]]:
    """Name the nameless by their place, and number the later columns of one name."""
    names = [name or f"column {j + 1}" for j, name in enumerate(names)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if not repeated:
        return names, []
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    message = f"Numbered the later columns that repeat the name {quoted(repeated)}."
    return unique, [Note("renamed", message)]


def locate(wanted: Sequence[str], names: list[str]) -> list[int]:
    """Return the position of each wanted column."""
    positions = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        near = difflib.get_close_matches(absent[0], names, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"There are {quoted(names)}."
        raise LabelError(f"The file has no column {quoted(absent)}. {hint}")
    return [positions[name] for name in dict.fromkeys(wanted)]


def find_label_column(sheet: Sheet, candidates: list[int]) -> int | None:
    """Return the column of dates, row numbers or names, if there is one."""
    if len(sheet.columns) < 2 or not candidates:
        return None
    texts = _text_columns(sheet, candidates)
    for j, dated in texts.items():
        if dated:
            return j
    first = candidates[0]
    if first not in texts and first == 0 and _numbers_are_labels(sheet):
        return first
    return next((j for j in texts if _holds_names(sheet.columns[j])), None)


def _text_columns(sheet: Sheet, candidates: list[int]) -> dict[int, bool]:
    """Return the columns that hold mostly words or dates, and which hold dates."""
    found: dict[int, bool] = {}
    written = []
    for j in candidates:
        kind = sheet.columns[j].dtype
        if _DATE_NAME.fullmatch(sheet.names[j]) and not kind.is_nested():
            found[j] = True
        elif kind == pl.String:
            written.append(j)
        elif kind.is_temporal() or kind in (pl.Categorical, pl.Enum):
            found[j] = kind in (pl.Date, pl.Datetime)
    if written:
        step = max(1, len(sheet.columns[0]) // _PROBES)
        probes = pl.concat([sheet.columns[j].gather_every(step) for j in written])
        kinds = Cells.of(probes, []).kinds().reshape(len(written), -1)
        half = kinds.shape[1] / 2
        for k in np.flatnonzero((kinds > Kind.NUMBER).sum(axis=1) > half):
            found[written[k]] = bool((kinds[k] == Kind.DATE).sum() > half)
    return dict(sorted(found.items()))


def _holds_names(column: pl.Series) -> bool:
    probes = as_text(column.head(_PROBES))
    return _is_unique(column) and nearly_numbers(probes).sum() <= len(probes) / 2


def _numbers_are_labels(sheet: Sheet) -> bool:
    """Tell whether a first column of numbers is an index or dates such as 202401."""
    name, column = sheet.names[0], sheet.columns[0]
    if not (column.dtype == pl.String or column.dtype.is_numeric()):
        return False
    if TIME_NAME.fullmatch(name) or _LABEL_NAME.fullmatch(name):
        return _is_unique(column)
    if not as_text(column.head(_PROBES)).str.contains("^[0-9]*$").all():
        return False
    if not name and any(sheet.names):
        return _is_unique(column)
    readings = read_dates(column)
    if not readings or np.isnat(readings[0]).any() or len(column) < 3:
        return False
    steps = np.diff(readings[0]) / np.timedelta64(1, "D")
    return bool(((steps > 0).all() or (steps < 0).all()) and np.median(abs(steps)) < 93)


def _is_unique(column: pl.Series) -> bool:
    labels = as_text(column)
    labels = labels.filter(labels != "")
    return 0 < len(labels) == labels.n_unique()


def find_long_layout(sheet: Sheet) -> tuple[int, int, int] | None:
    """Return the columns of dates, names and values, if those are all there is."""
    used = [j for j, name in enumerate(sheet.names) if name or not any(sheet.names)]
    texts = _text_columns(sheet, used) if len(used) == 3 else {}
    if len(texts) != 2:
        return None
    row, name = sorted(texts, key=lambda j: not texts[j])
    keys = pl.DataFrame([as_text(sheet.columns[j]).alias(str(j)) for j in texts])
    if any(key.is_unique().all() for key in keys):
        return None
    if not texts[row] and keys.is_duplicated().any():
        return None
    return row, name, next(j for j in used if j not in texts)


def widen(sheet: Sheet, row: int, name: int, values: FloatArray) -> Upright:
    """Give each name of a long table a column, in order of first appearance."""
    keys = [as_text(sheet.columns[j]) for j in (row, name)]
    filled = ((keys[0] != "") & (keys[1] != "")).to_numpy()
    if (stray := ~filled & ~np.isnan(values)).any():
        place = int(stray.argmax())
        blank = sheet.cell(place, name if keys[0][place] else row)
        raise FileFormatError(f"A value lacks its label: found {blank}. Fill it in.")
    keys = [key.filter(filled) for key in keys]
    rows, names = (key.unique(maintain_order=True) for key in keys)
    check_memory(
        8 * len(rows) * len(names),
        f"A table of {len(rows):,} rows and {len(names):,} columns",
        "Check the columns given to --long",
    )
    i, j = (
        key.replace_strict(labels, np.arange(len(labels))).to_numpy()
        for key, labels in zip(keys, (rows, names), strict=True)
    )
    first = pl.Series(i * len(names) + j).is_first_distinct().to_numpy()
    if not first.all():
        again = int(np.flatnonzero(filled)[first.argmin()])
        raise FileFormatError(
            f"There is a second value for {quoted([keys[0][int(first.argmin())]])} and "
            f"{sheet.cell(again, name)}. Keep one value for each pair."
        )
    wide = np.full((len(rows), len(names)), np.nan)
    wide[i, j] = values[filled]
    message = (
        f"Read a long table: a row for each {quoted([sheet.name(row)])} and a column "
        f"for each {quoted([sheet.name(name)])}."
    )
    labels = rows.alias(sheet.names[row])
    return Upright(wide, names.to_list(), labels, [Note("long", message)])


def transposed(table: Upright, has_header: bool) -> Upright:
    """Swap rows and columns, with their labels."""
    given = [""] * len(table.values) if table.rows is None else as_text(table.rows)
    names, notes = unique_names(list(given))
    rows = pl.Series(table.names) if has_header else None
    notes = [*table.notes, Note("transposed", "Read each line as a variable."), *notes]
    return replace(table, values=table.values.T, names=names, rows=rows, notes=notes)
