"""Excel workbooks as sheets, with numbers as numbers and text as in a CSV file."""

import io
import re
import struct
import zipfile
import zlib
from dataclasses import replace

import fastexcel
import numpy as np
import polars as pl

from sigmahat._support.checks import check_choice, check_memory
from sigmahat._support.notes import Note
from sigmahat._support.types import IntArray
from sigmahat.io.tables.content import check_size, damaged
from sigmahat.io.tables.layout import find_table
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.sheet import Sheet, quoted

_BYTES_PER_CELL = 160
_FILLED_CELL = r"""\sr=["'][A-Z]{1,3}[0-9]{1,9}["'](?:[^>]*[^/>])?>"""
_BINARY_EXTENT = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)
_MOST_BLANK_ROWS = 100  # a longer run says no more, and may be a million


def read_workbook(data: bytes, form: Format) -> Sheet:
    """Return the table in the sheet named, or in the visible one with most numbers."""

    def load(name: str, kind: fastexcel.DType) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)

    try:
        if data.startswith(b"PK"):
            _check_extents(zipfile.ZipFile(io.BytesIO(data)))
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        asked = [check_choice("sheet", form.sheet, names)] if form.sheet else names
        ranks = {name: _rank(load(name, "float")) for name in asked}
        name = max(asked, key=lambda name: ranks[name][:2])
        # A text cell such as 1.5 converts to a float, but only a number to a Boolean.
        floats, kinds = ranks[name][2], _frame(load(name, "boolean"))
        text = _frame(load(name, "string"))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged("Excel", error, "If it is a zip file, unpack it. ") from None
    numbers = {
        f.name: f.set(k.is_null(), None) for f, k in zip(floats, kinds, strict=True)
    }
    shown = pl.DataFrame([_shown(t, numbers[t.name]) for t in text if t.count()])
    found = _with_numbers(_table_in(shown, form), shown, numbers)
    if len(asked) == 1:
        return found
    others = quoted(other for other in names if other != name)
    message = f"Read sheet {quoted([name])}, not {others}; `sheet` chooses another."
    return replace(found, notes=(Note("sheet", message), *found.notes))


def _check_extents(archive: zipfile.ZipFile) -> None:
    """Refuse a sheet with a far-off cell: it is loaded as one solid rectangle."""
    check_size(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        part, height, width = archive.read(name), 0, 0
        if name.endswith(".bin") and "worksheets" in name:
            if extent := _BINARY_EXTENT.search(part):
                _, height, _, width = (k + 1 for k in struct.unpack("<4I", extent[1]))
        elif b"sheetData" in part:  # its own <dimension> may be absent or wrong
            xml = pl.Series([part.decode(errors="replace")])
            cells = xml.str.extract_all(_FILLED_CELL)[0].str
            height = cells.extract("([0-9]+)").cast(pl.Int64).max() or 0
            letters = cells.extract("([A-Z]+)").unique()
            width = max(map(_column_number, letters), default=0)
        check_memory(
            _BYTES_PER_CELL * height * width,
            f"A sheet that reaches row {height:,} and column {width:,}",
            "Delete any stray cell far from the table, which Ctrl+End finds",
        )


def _column_number(letters: str) -> int:
    return sum(26**k * (ord(letter) - 64) for k, letter in enumerate(letters[::-1]))


def _frame(cells: fastexcel.ExcelSheet) -> pl.DataFrame:
    return pl.DataFrame(cells) if cells.width else pl.DataFrame()


def _rank(cells: fastexcel.ExcelSheet) -> tuple[bool, int, pl.DataFrame]:
    numbers = _frame(cells)
    return cells.visible == "visible", sum(map(pl.Series.count, numbers)), numbers


def _shown(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return cells as text; a number gets the digits that fastexcel's text drops."""
    inexact = ((numbers % 1 != 0) | (numbers.abs() >= 1e15)).fill_null(False)
    text = text.fill_null("").str.strip_prefix("1899-12-31 ")  # a bare time of day
    return numbers.cast(pl.String).zip_with(inexact, text)


def _table_in(shown: pl.DataFrame, form: Format) -> Sheet:
    filled = np.flatnonzero(shown.select(pl.any_horizontal(False, pl.all() != "")))
    rows = np.arange(filled.max(initial=-1) + 1)
    rows = rows[filled[np.searchsorted(filled, rows)] - rows < _MOST_BLANK_ROWS]
    first, last = form.lines or (1, len(shown))
    rows = rows[(rows >= first - 1) & (rows < last)]
    return find_table(shown[rows].rows() if len(rows) else [], rows + 1, form)


def _with_numbers(
    found: Sheet, shown: pl.DataFrame, numbers: dict[str, pl.Series]
) -> Sheet:
    """Put the numeric cells beyond the reach of any decimal mark."""
    assert found.lines is not None
    columns, has_fractions = [], False
    for text, name in zip(found.columns, shown.columns, strict=True):
        number = numbers[name].gather(found.lines - 1)
        fractional = (number % 1 != 0).fill_null(False)
        if (number.is_not_null() | (text == "")).all():
            text = number
        elif fractional.any():  # among text, 1.578 is spelt 1578e-3
            texts = text.filter(fractional)
            text = text.clone().scatter(
                fractional.arg_true(), list(map(_markless, texts))
            )
            has_fractions = True
        columns.append(text.alias(name))

    def spell(series: list[pl.Series], lines: IntArray) -> list[pl.Series]:
        return [shown[each.name].gather(lines - 1) for each in series]

    decimal = "." if has_fractions else None
    return replace(found, columns=columns, spell=spell, decimal=decimal)


def _markless(number: str) -> str:
    digits, _, exponent = number.partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
