"""`read_table`: one door for every file."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from sigmahat._data.prices import Period
from sigmahat.exceptions import DataWarning, FileFormatError
from sigmahat.io.tables import arrange, columnar
from sigmahat.io.tables.bulk import read_in_bulk
from sigmahat.io.tables.content import Content, Source, read_content, to_utf8
from sigmahat.io.tables.delimited import read_by_lines
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.prices import closing_prices
from sigmahat.io.tables.sheet import Sheet
from sigmahat.io.tables.usable import FileTable, Prices, make_usable
from sigmahat.io.tables.variables import Choice, labelled, turned

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: Source,
    *,
    prices: Prices = False,
    period: Period | None = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    index: str | bool | None = None,
    na_values: Sequence[str | float] = (),
    keep_codes: bool = False,
    keep_constant: bool = False,
    transpose: bool = False,
    long: tuple[str, str, str] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    lines: tuple[int, int] | None = None,
) -> FileTable:
    """Read CSV, TSV, Parquet, Arrow, Excel or NumPy data as people really save them.

    What is not given is inferred, and ``notes`` says what was. A file that can
    be read in two ways, or a stray word among numbers, is an error that names
    the cell. Empty cells become NaN. Text, ID, constant and empty columns and
    rows with no values are set aside, and dated rows are put in order.

    A file may take a quarter of the memory budget once unpacked: 1 GB, unless
    SIGMAHAT_MEMORY_GB is set.

    Parameters
    ----------
    path : path or binary stream
        The content tells the format, and may be gzipped. ``"-"`` is standard input.
        A folder is read as Parquet files in hive partitions.
    prices : bool or "auto", default=False
        Return the simple returns, as `returns` defines them.
        Of quotes for several assets, take each one's closing price. ``"auto"`` does
        so, with a warning, if the numbers look like prices.
    period : {"week", "month"}, optional
        Return the returns of prices over these periods. It implies ``prices=True``.
    columns : list of str, optional
        Read just these, in this order, even if they are constant or empty.
    exclude : list of str, optional
    index : str or False, optional
        The column of row labels. False means none, and IDs are then read as numbers.
    na_values : list, optional
        More spellings or numbers that mean an empty cell.
    keep_codes : bool, default=False
        Keep as a number a repeated round value, such as -999, that lies far outside
        the rest of its column.
    keep_constant : bool, default=False
        Do not set aside constant columns, such as the returns of cash.
    transpose : bool, default=False
        The file has a line for each variable.
    long : (str, str, str), optional
        The columns of row labels, names and values in a table with a line a value.
    header : bool, optional
    separator, decimal, encoding, sheet : str, optional
    date_format : str, optional
        Such as ``"%d/%m/%Y"``.
    lines : (int, int), optional
        The first and last line to read, from 1.

    Returns
    -------
    FileTable
        Every estimator takes it as it would a frame.

    Warns
    -----
    DataWarning
        Of each doubt that the commands show as a warning.

    Examples
    --------
    >>> import io
    >>> text = "Yields\\n\\nbond;A;B\\nshort;1,5%;n/a\\nmid;2%;4\\nlong;1%;5"
    >>> table = read_table(io.BytesIO(text.encode()))
    >>> table.labels.columns, table.values[0]
    (['A', 'B'], array([0.015,   nan]))
    """
    form = Format(
        na_values=[code.strip() for code in _as_texts(na_values)],
        header=header,
        separator="\t" if separator in ("tab", "\\t") else separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        lines=lines,
    )
    prices = True if period else prices
    wanted = None if columns is None else _as_texts(columns)
    choice = Choice(index, wanted, _as_texts(exclude))
    found = _without_margins(_read_sheet(path, form))
    names, renamed = arrange.unique_names(found.names)
    layout = None if transpose else choice.layout(found, names, long)
    if prices and not (layout or transpose):
        found = closing_prices(found, {*(wanted or []), *choice.exclude})
        names, renamed = arrange.unique_names(found.names)
    found = found.noting(*renamed)
    if layout or transpose:
        upright, found = turned(found, names, form, choice, layout)
        names = found.names
    else:
        upright, found = labelled(found, names, form, choice)
    table = make_usable(
        upright,
        prices=prices if prices == "auto" else bool(prices),
        period=period,
        date_format=date_format,
        keep_columns=wanted is not None,
        keep_constant=keep_constant,
        keep_codes=keep_codes,
    )
    for note in table.notes:
        # To read prices as they are is no fault, and an estimator will warn of them.
        if note.kind == "warning" and not note.facts.get("is_advice"):
            warnings.warn(note, DataWarning, stacklevel=2)
    return _with_others(table, found, names)


def _as_texts(items: Iterable[object] | float) -> list[str]:
    return list(map(str, [items] if isinstance(items, str | int | float) else items))


def _read_sheet(path: Source, form: Format) -> Sheet:
    if isinstance(path, str | os.PathLike) and Path(path).expanduser().is_dir():
        return columnar.read_partitions(Path(path).expanduser())
    content = read_content(path)
    start = content.data[:4096]
    if start.startswith((b"PAR1", b"ARROW1")) and b"\0" in start:
        return columnar.read_columnar(content)
    if start.startswith(b"\x93NUMPY"):
        return columnar.read_npy(bytes(content.data))
    if start.startswith(_WORKBOOK_STARTS):
        from sigmahat.io.tables.workbook import read_workbook

        return read_workbook(bytes(content.data), form)
    if not form.encoding and (sheet := read_in_bulk(content, form)):
        return sheet
    text, notes = to_utf8(bytes(content.data), form.encoding)
    sheet = read_in_bulk(Content(text), form) if notes or form.encoding else None
    sheet = sheet or read_by_lines(text, form)
    return replace(sheet, notes=(*notes, *sheet.notes))


def _with_others(table: FileTable, sheet: Sheet, names: list[str]) -> FileTable:
    """Give a table the columns of its sheet that did not become variables."""
    variables = set(table.labels.columns or [])
    if names[0] not in variables and not sheet.names[0]:
        names = ["", *names[1:]]
    spare = [j for j, name in enumerate(names) if name not in variables]
    others = {names[j]: c for j, c in zip(spare, sheet.as_written(spare), strict=True)}
    return replace(table, file_columns=names, others=others)


def _has_content(column: pl.Series) -> bool:
    if column.dtype != pl.String or column.null_count() == len(column):
        return column.null_count() < len(column)
    return any(cell and cell.strip() for cell in chain([column[0]], column))


def _without_margins(sheet: Sheet) -> Sheet:
    """Drop columns with no name and no content, such as a trailing separator makes."""
    if not sheet.columns or not len(sheet.columns[0]):
        raise FileFormatError("The file has no rows. Pass a table of numbers.")
    used = [
        bool(name) or _has_content(column)
        for name, column in zip(sheet.names, sheet.columns, strict=True)
    ]
    return sheet.with_only(used)
