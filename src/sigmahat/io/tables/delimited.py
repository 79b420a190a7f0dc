"""Text files: cells divided by commas, semicolons, tabs, bars or spaces."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sigmahat._support.checks import check_memory
from sigmahat._support.notes import Note
from sigmahat._support.types import IntArray
from sigmahat.exceptions import FileFormatError
from sigmahat.io.tables.cells import Cells, Kind
from sigmahat.io.tables.content import Bytes
from sigmahat.io.tables.layout import find_table
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.sheet import Sheet

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SAMPLE_BYTES = 1 << 15
_SAMPLE_LINES = 8
_BYTES_PER_CELL = 160


def head_of(data: Bytes) -> bytes:
    """Return enough of the first lines to show a file's layout."""
    end = 0
    for _ in range(_SAMPLE_LINES):
        end = data.find(b"\n", end) + 1 or len(data)
    return data[: data.find(b"\n", max(end, _SAMPLE_BYTES)) + 1 or len(data)]


def tail_of(data: Bytes) -> bytes:
    """Return enough of the last lines to hold a row, and any footer below it."""
    start = max(len(data) - _SAMPLE_BYTES, 0)
    for _ in range(2):
        start = max(data.rfind(b"\n", 0, start), 0)
    return data[start + 1 :]


def read_by_lines(text: bytes, form: Format, gap: tuple[int, int] = (0, 0)) -> Sheet:
    """Return the table in UTF-8 text.

    A `gap` gives the line after which some were cut out of the text, and how many.
    """
    text, first_line, separator = text.removeprefix(codecs.BOM_UTF8), 1, form.separator
    if form.lines:
        first_line, last_line = form.lines
        text = b"".join(text.splitlines(keepends=True)[first_line - 1 : last_line])
    if declared := re.match(rb'"?sep=([\t;,| ])"?(\r\n|\r|\n)', text):  # Excel's hint
        separator = separator or declared[1].decode()
        text, first_line = text[declared.end() :], first_line + 1
    separator = separator or _find_separator(head_of(text))
    rows, starts = _split(text, separator, first_line)
    form = replace(form, separator=separator)
    sheet = find_table(rows, starts + gap[1] * (starts > gap[0]), form)
    notes = sheet.notes
    if separator != "," and len(sheet.columns) > 1:
        name = (_SEPARATORS | {" ": "spaces"}).get(separator, repr(separator))
        notes = (Note("separator", f"Cells are divided by {name}."), *notes)
    return replace(sheet, separator=separator, notes=notes)


def _find_separator(sample: bytes) -> str:
    """Choose the separator that yields a header, and most numbers in even rows."""
    lines = [line.decode() for line in sample.splitlines() if line.strip()]
    lines = lines[:_SAMPLE_LINES] + lines[_SAMPLE_LINES :: max(1, len(lines) // 32)]
    unquoted = [re.sub('"[^"]*"', "", line) for line in lines]

    def judge(separator: str) -> tuple[Any, ...]:
        rows = [next(_reader([line[:1000]], separator, strict=False)) for line in lines]
        cells = Cells.of(pl.Series(list(itertools.chain(*rows)), dtype=pl.String), [])
        kinds = cells.kinds()
        row = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        numbers = np.bincount(row, kinds == Kind.NUMBER, len(rows))
        fragments = ((kinds == Kind.WORD) & cells.matching("[0-9][,;|\t]")).sum()
        # Lists within cells, such as 1;2;3, give rows of many lengths and no header.
        widths = np.array([it.rstrip(separator).count(separator) for it in unquoted])
        even = widths == np.bincount(widths, numbers > 0).argmax()
        is_table = np.count_nonzero(numbers[even]) > len(lines) / 2
        has_header = is_table and (even & (widths > 0) & (numbers == 0)).any()
        return has_header, numbers[even].sum() - fragments, numbers.sum()

    present = [mark for mark in _SEPARATORS if mark.encode() in sample] or [","]
    verdicts = {separator: judge(separator) for separator in present} if lines else {}
    best = max(verdicts, key=verdicts.__getitem__, default=",")
    # Spaces abound in labels, so they are tried only when nothing else will do.
    spaced = lines and verdicts[best][2] <= len(lines) / 4 < judge(" ")[2]
    return " " if spaced else best


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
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
    ends_cell = f"[{re.escape(separator.strip())}\r\n]"
    text = re.sub(f'"(?<!{ends_cell}")(?<!"") +(?={ends_cell})', '"', data.decode())
    reader = _reader(io.StringIO(text, newline=""), separator, strict=True)
    rows, ends = [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise FileFormatError(
            f"Cannot divide line {first_line + ends[-1]} into cells ({error}). Look "
            "for a stray quotation mark, or leave the line out with `lines`."
        ) from None
    return rows, first_line + np.array(ends[:-1], np.intp)
