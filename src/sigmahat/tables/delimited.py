"""Text files: cells divided by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sigmahat._checks import check_memory
from sigmahat._types import IntArray
from sigmahat.exceptions import FileFormatError
from sigmahat.notes import Note
from sigmahat.tables.cells import Cells, Kind
from sigmahat.tables.layout import TOTAL, find_table
from sigmahat.tables.sheet import Sheet

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}

# The layout of a larger file is found from its start, and polars reads the rest.
_SAMPLE_BYTES = 1 << 15
_SAMPLE_LINES = 8
_BYTES_PER_CELL = 160
_COMMON_EMPTY = ["NA", "#N/A", "n/a", "N/A", "null", "NULL"]


def read_delimited(
    data: bytes,
    *,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    lines: tuple[int, int] | None,
    na_values: Sequence[str],
) -> Sheet:
    """Return the table in UTF-8 text."""
    first_line = 1
    if lines:
        first_line = lines[0]
        data = b"".join(data.splitlines(keepends=True)[lines[0] - 1 : lines[1]])
    if declared := re.match(rb'"?sep=([ -~\t])"?(\r\n|\r|\n)', data):  # Excel's hint
        separator = separator or declared[1].decode()
        data, first_line = data[declared.end() :], first_line + 1
    sample = _start_of(data)
    separator = separator or _find_separator(sample.decode())

    def line_by_line(text: bytes) -> Sheet:
        rows, starts = _split(text, separator, first_line)
        return find_table(rows, starts, header=header, na_values=na_values)

    sheet = None
    if len(sample) < len(data) and separator != " ":
        try:
            start = replace(line_by_line(sample), separator=separator)
            sheet = _read_in_bulk(data, start, first_line, decimal, na_values)
        except (FileFormatError, pl.exceptions.PolarsError):
            pass  # the file is untidy, or faulty in a way that is named below
    sheet = sheet or line_by_line(data)
    notes = sheet.notes
    if separator != "," and len(sheet.columns) > 1:
        name = (SEPARATORS | {" ": "spaces"}).get(separator, repr(separator))
        notes = (Note("separator", f"Cells are divided by {name}."), *notes)
    return replace(sheet, separator=separator, notes=notes)


def _start_of(data: bytes) -> bytes:
    end = 0
    for _ in range(_SAMPLE_LINES):
        end = data.find(b"\n", end) + 1 or len(data)
    return data[: data.find(b"\n", max(end, _SAMPLE_BYTES)) + 1 or len(data)]


def _find_separator(sample: str) -> str:
    """Choose the separator that yields most numbers and fewest fragments of them."""
    lines = [line[:1000] for line in sample.splitlines() if line.strip()]
    lines = lines[:: max(1, len(lines) // 40)]

    def judge(separator: str) -> tuple[int, bool]:
        rows = [next(_reader([line], separator, strict=False)) for line in lines]
        cells = Cells.of(pl.Series(list(itertools.chain(*rows)), dtype=pl.String), [])
        kinds = cells.kinds()
        numbers = (kinds == Kind.NUMBER).sum()
        fragments = ((kinds == Kind.WORD) & cells.matching("[0-9][,;|\t]")).sum()
        return numbers - fragments, numbers > len(lines) / 4

    present = [mark for mark in SEPARATORS if mark in sample] or [","]
    if ";" not in present and "," in present:
        present.append(";")  # one column with decimal commas has no separator
    verdicts = {separator: judge(separator) for separator in present}
    best = max(present, key=lambda separator: verdicts[separator][0])
    return " " if not verdicts[best][1] and judge(" ")[1] else best


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> "csv.Reader":
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(
    data: bytes, separator: str, first_line: int
) -> tuple[list[list[str]], IntArray]:
    """Return the cells of each row, and the line on which it starts."""
    n_cells = data.count(separator.encode()) + 2 * data.count(b"\n")
    check_memory(
        _BYTES_PER_CELL * min(n_cells, len(data) / 2),
        "Reading this file line by line",
        "Leave only a header and full rows in it, or save it as Parquet",
    )
    # Padding after a closing quote is harmless; anything else there is a fault.
    text = re.sub(f'" +(?=[{re.escape(separator.strip())}\r\n])', '"', data.decode())
    reader = _reader(io.StringIO(text, newline=""), separator, strict=True)
    rows, ends = [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise FileFormatError(
            f"Cannot divide line {first_line + ends[-1]} into cells ({error}). Look "
            "for a stray quotation mark, or leave the line out with --lines."
        ) from None
    return rows, first_line + np.array(ends[:-1], np.intp)


def _read_in_bulk(
    data: bytes,
    start: Sheet,
    first_line: int,
    decimal: str | None,
    na_values: Sequence[str],
) -> Sheet | None:
    """Read a tidy file on the pattern of its `start`; None if it is not tidy."""
    assert start.lines is not None
    assert start.separator is not None
    if (np.diff(start.lines) > 1).any() or start.notes and _skips_rows(start):
        return None
    cells = Cells.of(pl.concat(start.columns), na_values)
    width = len(start.columns)

    def by_column(flags: np.ndarray) -> np.ndarray:
        return flags.reshape(width, -1)

    numeric = ~by_column(cells.kinds() > Kind.NUMBER).any(axis=1)
    plain = cells.text.cast(pl.Float64, strict=False).is_not_null() | pl.Series(
        cells.empty
    )
    as_float = by_column(np.asarray(plain)).all(axis=1)
    # Whole numbers in the first column may be labels, whose spelling matters.
    as_float[0] &= by_column(cells.matching("[.]"))[0].any()
    proven = start.separator == "," or (cells.with_point & ~cells.with_comma).any()
    as_float &= decimal == "." or (decimal is None and bool(proven))
    frame = pl.read_csv(
        data,
        has_header=False,
        separator=start.separator,
        skip_lines=int(start.lines[0] - first_line),
        schema={
            str(j): pl.Float64 if flag else pl.String for j, flag in enumerate(as_float)
        },
        null_values=_COMMON_EMPTY if cells.text.is_in(_COMMON_EMPTY).any() else None,
    )
    columns = frame.get_columns()
    lines = start.lines[0] + np.arange(len(frame))
    if TOTAL.fullmatch(str(columns[0][-1])):
        return None
    if columns[-1].null_count():
        # polars pads blank and short lines with nulls, so count the separators.
        before = data.split(b"\n", int(lines[0] - first_line))[:-1]
        mark = start.separator.encode()
        count = data.count(mark) - b"".join(before).count(mark)
        values = frame[:, np.flatnonzero(numeric[1:]) + 1]
        hollow = (
            values.width
            and values.select(pl.all_horizontal(pl.all().is_null()).any()).item()
        )
        if count != len(frame) * (width - 1) or hollow or width == 1:
            return None
    return replace(start, columns=columns, lines=lines)


def _skips_rows(start: Sheet) -> bool:
    """Tell whether anything was skipped below the first row."""
    assert start.lines is not None
    skipped = (line for note in start.notes for line in note.facts.get("lines", []))
    several = any(note.kind == "warning" for note in start.notes)
    return several or max(skipped, default=0) > start.lines[0]
