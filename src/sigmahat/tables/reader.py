"""`read_table`: one door for every file."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sigmahat._checks import check_choice, check_integer
from sigmahat.exceptions import FileFormatError, NotNumericError, ParameterError
from sigmahat.notes import Note
from sigmahat.tables import arrange, source
from sigmahat.tables.arrange import Upright, locate
from sigmahat.tables.delimited import read_delimited
from sigmahat.tables.numbers import read_numbers
from sigmahat.tables.sheet import Sheet, quoted
from sigmahat.tables.usable import FileTable, make_usable, set_aside

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: source.Source,
    *,
    prices: bool = False,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    index: str | bool | None = None,
    na_values: Sequence[str | float] = (),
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
    """Read CSV, TSV, Parquet, Excel or NumPy data as people really save them.

    What is not given is inferred, and ``notes`` says what was. A file that can
    be read in two ways, or a stray word among numbers, is an error that names
    the cell. Empty cells become NaN. Text, constant and empty columns and rows
    with no values are set aside, and dated rows are put in order.

    A file may take a quarter of the memory budget once unpacked: 1 GB, unless
    SIGMAHAT_MEMORY_GB is set.

    Parameters
    ----------
    path : path or binary stream
        The content tells the format, and may be gzipped. ``"-"`` is standard input.
    prices : bool, default=False
        Return the simple return from each row to the next, labelled as the later.
    columns : list of str, optional
        Read just these, in this order, even if they are constant or empty.
    exclude : list of str, optional
    index : str or False, optional
        The column of row labels; False for none.
    na_values : list, optional
        More spellings or numbers that mean an empty cell.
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

    Examples
    --------
    >>> import io
    >>> text = "Yields\\n\\nday;A;B\\n02.01.2024;1,5%;n/a\\n03.01.2024;2%;4\\n04.01.2024;1%;5"
    >>> table = read_table(io.BytesIO(text.encode()))
    >>> table.labels.columns, table.values[0]
    (['A', 'B'], array([0.015,   nan]))
    """
    codes = [str(code).strip() for code in _as_list(na_values)]
    separator = "\t" if separator in ("tab", "\\t") else separator
    _check_options(separator, decimal, lines)
    data = source.read_bytes(path)
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        found = source.read_parquet(data)
    elif data.startswith(b"\x93NUMPY"):
        found = source.read_npy(data)
    elif data.startswith(_WORKBOOK_STARTS):
        found = source.read_workbook(
            data, sheet=sheet, header=header, lines=lines, na_values=codes
        )
    else:
        data, notes = source.to_utf8(data, encoding)
        found = read_delimited(
            data,
            separator=separator,
            decimal=decimal,
            header=header,
            lines=lines,
            na_values=codes,
        )
        found = replace(found, notes=(*notes, *found.notes))
    del data
    wanted = None if columns is None else list(map(str, _as_list(columns)))
    unwanted = list(map(str, _as_list(exclude)))
    table = _upright(found, index, wanted, unwanted, transpose, long, decimal, codes)
    return make_usable(
        table, prices=prices, date_format=date_format, keep_columns=wanted is not None
    )


def _as_list(items: Sequence[str | float] | float) -> list[str | float]:
    return [items] if isinstance(items, str | int | float) else list(items)


def _check_options(
    separator: str | None, decimal: str | None, lines: tuple[int, int] | None
) -> None:
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ParameterError(
            f"separator must be one character, such as ';' or 'tab', not {separator!r}."
        )
    if decimal is not None:
        check_choice("decimal", decimal, [".", ","])
    if lines is not None:
        first = check_integer("The first line", lines[0], minimum=1)
        check_integer("The last line", lines[1], minimum=first)


def _upright(
    sheet: Sheet,
    index: str | bool | None,
    columns: list[str] | None,
    exclude: list[str],
    transpose: bool,
    long: tuple[str, str, str] | None,
    decimal: str | None,
    na_values: list[str],
) -> Upright:
    """Return the chosen variables as columns of numbers."""
    sheet = _without_margins(sheet)
    names, renamed = arrange.unique_names(
        list(map(sheet.name, range(len(sheet.names))))
    )
    layout = locate(long, names) if long else None
    if not (long or transpose or index is not None):
        layout = arrange.find_long_layout(sheet)
    if layout:
        if len(layout) != 3:
            raise ParameterError("long takes three columns: rows, names and values.")
        row, name, value = layout
        numbers = read_numbers(sheet, [value], decimal, na_values)
        _check_numeric([names[value]] * bool(numbers.is_text[0]))
        table = arrange.widen(sheet, row, name, numbers.values[:, 0])
        table = replace(table, notes=[*numbers.notes, *table.notes])
    elif transpose:
        table = _labelled(sheet, names, index, None, [], decimal, na_values)
        table = arrange.transposed(table, any(sheet.names))
    else:
        table = _labelled(sheet, names, index, columns, exclude, decimal, na_values)
    if layout or transpose:
        chosen = _choose(table.names, columns, exclude)
        kept = [table.names[j] for j in chosen]
        table = replace(table, values=table.values[:, chosen], names=kept)
    return replace(table, notes=[*sheet.notes, *renamed, *table.notes])


def _without_margins(sheet: Sheet) -> Sheet:
    """Drop columns with no name and no content, such as a trailing separator makes."""
    if not sheet.columns or not len(sheet.columns[0]):
        raise FileFormatError("The file has no rows. Pass a table of numbers.")
    used = [
        bool(name) or (column.cast(pl.String).str.strip_chars() != "").any()
        for name, column in zip(sheet.names, sheet.columns, strict=True)
    ]
    return replace(
        sheet,
        columns=list(itertools.compress(sheet.columns, used)),
        names=list(itertools.compress(sheet.names, used)),
    )


def _choose(
    names: list[str], columns: list[str] | None, exclude: list[str]
) -> list[int]:
    unwanted = set(locate(exclude, names))
    wanted = range(len(names)) if columns is None else locate(columns, names)
    return [j for j in wanted if j not in unwanted]


def _labelled(
    sheet: Sheet,
    names: list[str],
    index: str | bool | None,
    columns: list[str] | None,
    exclude: list[str],
    decimal: str | None,
    na_values: list[str],
) -> Upright:
    """Split a sheet into row labels, numbers, and text that is set aside."""
    chosen, label, rows, notes = _choose(names, columns, exclude), None, None, []
    if isinstance(index, str):
        (label,) = locate([index], names)
    elif index is not False:
        candidates = _choose(names, None, [*exclude, *(columns or [])])
        label = arrange.find_label_column(sheet, candidates)
    if label is not None:
        chosen = [j for j in chosen if j != label]
        rows = sheet.columns[label].alias(sheet.names[label])
        notes.append(Note("labels", f"Rows are labelled by {quoted([names[label]])}."))
    numbers = read_numbers(sheet, chosen, decimal, na_values)
    values, kept = numbers.values, [names[j] for j in chosen]
    if text := list(itertools.compress(kept, numbers.is_text)):
        _check_numeric(text if columns else [])
        notes.append(set_aside("text", text))
        values = values[:, ~numbers.is_text]
        kept = list(itertools.compress(kept, ~numbers.is_text))
    if kept and len(values) > 9 and (np.diff(values[:, 0]) == 1).all():
        message = (
            f"Column {quoted(kept[:1])} counts the rows, and was read as a variable. "
            "If it is not one, pass it to --index or --exclude."
        )
        notes.append(Note("warning", message))
    return Upright(values, kept, rows, [*numbers.notes, *notes])


def _check_numeric(text_columns: list[str]) -> None:
    if text_columns:
        raise NotNumericError(
            f"There is text in {quoted(text_columns)}. Choose columns of numbers."
        )
