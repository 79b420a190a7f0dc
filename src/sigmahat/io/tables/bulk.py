"""Reading a large, tidy text file with polars, on the pattern of its two ends."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from sigmahat._support.types import BoolArray, IntArray
from sigmahat.exceptions import FileFormatError
from sigmahat.io.tables.cells import Cells
from sigmahat.io.tables.content import Content
from sigmahat.io.tables.delimited import head_of, read_by_lines, tail_of
from sigmahat.io.tables.keys import ID_NAME, TIME_NAME
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.sheet import Sheet

_COMMON_EMPTY = ["NA", "#N/A", "n/a", "N/A", "null", "NULL"]
_CACHE_BYTES = 1 << 18


def read_in_bulk(content: Content, form: Format) -> Sheet | None:
    """Return what reading UTF-8 by lines would, or None if that is in any doubt."""
    head, tail = head_of(content.data), tail_of(content.data)
    if len(head) + len(tail) >= len(content.data) or form.lines or b"\0" in head:
        return None
    try:
        return _read_between(head, tail, content, form)
    except (FileFormatError, UnicodeDecodeError, pl.exceptions.PolarsError):
        return None  # if this is a fault, reading by lines will name it


def _read_between(
    head: bytes, tail: bytes, content: Content, form: Format
) -> Sheet | None:
    ends = read_by_lines(head + tail, form)
    assert ends.lines is not None
    assert ends.separator is not None
    first, last, n_head = int(ends.lines[0]), int(ends.lines[-1]), head.count(b"\n")
    is_one_run = first <= n_head < last == first + len(ends.lines) - 1
    warned = any(note.kind == "warning" for note in ends.notes)
    if ends.separator == " " or warned or not is_one_run:
        return None
    start = len(b"".join(head.splitlines(keepends=True)[: first - 1]))
    footer = b"".join(tail.splitlines(keepends=True)[last - n_head :])
    body = memoryview(content.data)[start : len(content.data) - len(footer)]
    cells = Cells.of(pl.concat(ends.columns, rechunk=True), form.na_values)
    decimal = form.decimal or _proven_decimal(cells, ends.separator)
    plain = _plain_columns(cells, ends.names, decimal)
    path = None if footer else content.path
    read = partial(
        pl.read_csv,
        path or bytes(body),
        skip_lines=head.count(b"\n", 0, start) if path else 0,
        glob=False,
        has_header=False,
        separator=ends.separator,
    )
    read_text = partial(read, schema={str(j): pl.String for j in range(len(plain))})

    def spell(series: list[pl.Series], lines: IntArray) -> list[pl.Series]:
        """Read again, as text, what became a number or may have been the word NA."""
        lost = [
            s.name for s in series if s.dtype != pl.String or (nulls and s.has_nulls())
        ]
        if not lost:
            return series
        text = read_text(columns=sorted(map(int, lost)))[lines - first]
        return [text.get_column(s.name, default=s) for s in series]

    nulls = [*_COMMON_EMPTY, *form.na_values]
    nulls = nulls if plain.any() and cells.text.is_in(nulls).any() else []
    read_numbers = partial(
        read,
        decimal_comma=decimal == ",",
        schema={str(j): pl.Float64 if it else pl.String for j, it in enumerate(plain)},
        null_values=nulls or None,
    )
    try:
        columns = read_numbers().get_columns()
    except pl.exceptions.ComputeError:
        columns = _with_odd_empties(read_text(), read_numbers(ignore_errors=True), form)
    n = len(columns[0])
    lines, written = first + np.arange(n), np.flatnonzero(~plain).tolist()
    for j, text in zip(
        written, spell([columns[j] for j in written], lines), strict=True
    ):
        columns[j] = text
    if _has_asides(columns, ends.names[0]):
        return None
    # polars pads a short line with nulls, so only the separators give it away.
    padded = columns[-1].null_count()
    if padded and _count(body, ends.separator) != n * (len(columns) - 1):
        return None
    # Nor does it tell 1.234 from 1,234 under a decimal comma.
    if decimal == "," and _count(body, ".") != _points_in_text(columns):
        return None
    if footer.strip():  # its lines can be numbered only now
        ends = read_by_lines(head + tail, form, gap=(n_head, n - len(ends.lines)))
    decimal = decimal if plain.any() else None
    return replace(ends, columns=columns, lines=lines, decimal=decimal, spell=spell)


def _with_odd_empties(
    text: pl.DataFrame, numbers: pl.DataFrame, form: Format
) -> list[pl.Series]:
    """Return as text the columns with a mark for empty, such as ?, among numbers."""
    odd = {c.name: c.filter(numbers[c.name].is_null()).drop_nulls() for c in text}
    cells = Cells.of(pl.concat(odd.values()).unique(), form.na_values)
    if not (cells.empty & cells.matching(".")).all():
        raise FileFormatError("A line may be a remark, or hold a stray word.")
    return [text[c.name] if len(odd[c.name]) else c for c in numbers]


def _proven_decimal(cells: Cells, separator: str) -> str | None:
    if separator == "," or (cells.with_point & ~cells.with_comma).any():
        return "."
    return "," if (cells.with_comma & ~cells.with_point).any() else None


def _plain_columns(cells: Cells, names: list[str], decimal: str | None) -> BoolArray:
    """Return the columns that polars can read as numbers, with nothing inferred."""
    width = len(names)
    if decimal is None:
        return np.zeros(width, bool)
    text = cells.text.str.replace_many({",": ".", ".": ","} if decimal == "," else {})
    parsed = text.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    plain = (parsed | cells.empty).reshape(width, -1).all(axis=1)
    # Whole numbers in the first column may be labels, whose spelling matters.
    plain[0] &= cells.matching(f"[{decimal}]").reshape(width, -1)[0].any()
    return plain & [not (ID_NAME.fullmatch(n) or TIME_NAME.fullmatch(n)) for n in names]


def _has_asides(columns: list[pl.Series], first_name: str) -> bool:
    """Tell whether any row may be blank, a remark or a second header."""
    first, rest = columns[0], columns[1:] or columns
    if first.dtype == pl.String and (
        first.str.starts_with("#").any() or (first == first_name).any()
    ):
        return True
    if not all(column.null_count() for column in rest):
        return False
    hollow = pl.all_horizontal(pl.all().is_null())
    return pl.DataFrame(rest).select(hollow.any()).item()


def _count(data: memoryview, mark: str) -> int:
    codes = np.frombuffer(data, np.uint8)
    return sum(
        int(np.count_nonzero(codes[i : i + _CACHE_BYTES] == ord(mark)))
        for i in range(0, len(codes), _CACHE_BYTES)
    )


def _points_in_text(columns: list[pl.Series]) -> int:
    texts = (column for column in columns if column.dtype == pl.String)
    return sum(int(text.str.count_matches(".", literal=True).sum()) for text in texts)
