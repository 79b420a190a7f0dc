"""Reading a large, tidy text file with polars, on the pattern of its first lines."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sigmahat._types import BoolArray
from sigmahat.tables.cells import Cells
from sigmahat.tables.content import Content
from sigmahat.tables.layout import TOTAL
from sigmahat.tables.options import Format
from sigmahat.tables.sheet import Sheet

_COMMON_EMPTY = ["NA", "#N/A", "n/a", "N/A", "null", "NULL"]
_CACHE_BYTES = 1 << 18


def read_in_bulk(content: Content, start: Sheet, form: Format) -> Sheet | None:
    """Return what reading by lines would, or None if that is in any doubt."""
    assert start.lines is not None
    assert start.separator is not None
    first, width = int(start.lines[0]), len(start.columns)
    skipped = [line for note in start.notes for line in note.facts.get("lines", [])]
    if start.separator == " " or any(note.kind == "warning" for note in start.notes):
        return None
    if (np.diff(start.lines) > 1).any() or max(skipped, default=0) > first:
        return None
    cells = Cells.of(pl.concat(start.columns), form.na_values)
    plain = _plain_columns(cells, width, start.separator, form.decimal)
    columns = pl.read_csv(
        content.path or bytes(content.data),
        glob=False,
        has_header=False,
        separator=start.separator,
        skip_lines=first - 1,
        schema={str(j): pl.Float64 if plain[j] else pl.String for j in range(width)},
        null_values=_COMMON_EMPTY if cells.text.is_in(_COMMON_EMPTY).any() else None,
    ).get_columns()
    n = len(columns[0])
    if not n or _has_asides(columns, start.names[0]):
        return None
    # polars pads a short line with nulls, so only the separators give it away.
    padded = columns[-1].null_count()
    if padded and _count(content.data, start.separator, first) != n * (width - 1):
        return None
    return replace(start, columns=columns, lines=first + np.arange(n))


def _plain_columns(
    cells: Cells, width: int, separator: str, decimal: str | None
) -> BoolArray:
    """Return the columns that polars can read as numbers, with nothing inferred."""
    parsed = cells.text.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    plain = (parsed | cells.empty).reshape(width, -1).all(axis=1)
    # Whole numbers in the first column may be labels, whose spelling matters.
    plain[0] &= cells.matching("[.]").reshape(width, -1)[0].any()
    proven = separator == "," or (cells.with_point & ~cells.with_comma).any()
    return plain & (decimal == "." or (decimal is None and bool(proven)))


def _has_asides(columns: list[pl.Series], first_name: str) -> bool:
    """Tell whether any row may be blank, a remark, a total or a second header."""
    first, rest = columns[0], columns[1:] or columns
    if first.dtype == pl.String:
        comments, names = first.str.starts_with("#"), first == first_name
        if comments.any() or names.any() or TOTAL.fullmatch(first[-1] or ""):
            return True
    if not all(column.null_count() for column in rest):
        return False
    hollow = pl.all_horizontal(pl.all().is_null())
    return pl.DataFrame(rest).select(hollow.any()).item()


def _count(data: Any, mark: str, first_line: int) -> int:
    """Count a character from the start of a line on."""
    offset = 0
    for _ in range(first_line - 1):
        offset = data.find(b"\n", offset) + 1
    codes = np.frombuffer(data, np.uint8, offset=offset)
    return sum(
        int(np.count_nonzero(codes[i : i + _CACHE_BYTES] == ord(mark)))
        for i in range(0, len(codes), _CACHE_BYTES)
    )
