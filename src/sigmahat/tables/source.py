"""From a path or a stream to a sheet, whatever the format."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias

import charset_normalizer
import numpy as np
import polars as pl

from sigmahat._checks import check_choice, check_memory
from sigmahat._labels import read_array
from sigmahat.exceptions import FileFormatError, ParameterError
from sigmahat.notes import Note
from sigmahat.tables.layout import find_table
from sigmahat.tables.sheet import Sheet, quoted

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

# A file is held as bytes, as columns and as an array, and then there is the fit.
_COPIES = 4
_CHUNK_BYTES = 1 << 24
# A table has too few letters to tell one code page from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_bytes(source: Source) -> bytes:
    """Return the content of a file, a stream or ``"-"``, unpacked if it is gzipped."""
    try:
        if not isinstance(source, str | os.PathLike):
            data = _drain(source)
        elif str(source) == "-":
            data = _drain(sys.stdin.buffer)
        else:
            path = Path(source).expanduser()
            size = path.stat().st_size
            _check_size(size)
            with path.open("rb") as stream:
                data = stream.read() if size else _drain(stream)  # a pipe has no size
        if data.startswith(b"\x1f\x8b"):
            return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileFormatError(
            f"Cannot read {str(source)!r}: {reason}. Check the path and the file."
        ) from None
    return data


def _drain(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        _check_size(size)
        chunks.append(chunk)
    return b"".join(chunks)


def _check_size(n_bytes: int) -> None:
    check_memory(
        _COPIES * n_bytes,
        f"Reading {n_bytes / 1e6:,.0f} MB or more",
        "Pass fewer rows or columns",
    )


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[Note]]:
    """Return text as UTF-8 with no byte-order mark, and a note if it was not."""
    try:
        candidates = [codecs.lookup(encoding).name] if encoding else _ENCODINGS
    except LookupError:
        raise ParameterError(
            f"There is no encoding {encoding!r}. Name one such as utf-8 or cp1251."
        ) from None
    # The threshold would turn down a table for being unlike prose.
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=[name.removesuffix("-sig") for name in candidates],
        threshold=np.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match)[:4096]:
        raise FileFormatError(
            "This is not CSV, Parquet, Excel or NumPy data. If it is text, name its "
            "encoding with --encoding, or save it as UTF-8."
        )
    if match.encoding == "utf_8":
        return data.removeprefix(codecs.BOM_UTF8), []
    note = Note("encoding", f"Read the text as {match.encoding.replace('_', '-')}.")
    return match.output(), [note]


def read_parquet(data: bytes) -> Sheet:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        _check_size(
            8 * len(scan.collect_schema()) * scan.select(pl.len()).collect().item()
        )
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged("Parquet", error) from None
    # pandas stores an unnamed index last, under a name of its own.
    frame = frame.select(
        pl.selectors.matches("^__index_level_"),
        ~pl.selectors.matches("^__index_level_"),
    )
    names = [name * (not name.startswith("__index_level_")) for name in frame.columns]
    return Sheet(frame.get_columns(), names)


def read_npy(data: bytes) -> Sheet:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise _damaged("NumPy", error) from None
    if array.ndim not in (1, 2) or not array.size:
        raise FileFormatError(
            f"The array has shape {array.shape}. Save rows and columns of numbers."
        )
    values = read_array(array.reshape(len(array), -1))[0]
    names = [f"column {j + 1}" for j in range(values.shape[1])]
    return Sheet([pl.Series(column) for column in values.T], names)


def read_workbook(
    data: bytes,
    *,
    sheet: str | None,
    header: bool | None,
    lines: tuple[int, int] | None,
    na_values: Sequence[str],
) -> Sheet:
    """Return the table in one sheet: the one named, or the one with most numbers."""
    import fastexcel

    def load(name: str, kind: "fastexcel.DType") -> pl.DataFrame:
        cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
        _check_size(40 * cells.width * cells.height)
        return pl.DataFrame(cells) if cells.width else pl.DataFrame()

    try:
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        choices = names if sheet is None else [check_choice("sheet", sheet, names)]
        numbers = {name: load(name, "float").to_numpy() for name in choices}
        sheet = max(choices, key=lambda name: np.isfinite(numbers[name]).sum())
        text = load(sheet, "string")
    except fastexcel.FastExcelError as error:
        raise _damaged("Excel", error) from None
    first, last = lines or (1, len(text))
    rows = [
        list(map(_spell, *row))
        for row in zip(text.iter_rows(), numbers[sheet].tolist(), strict=True)
    ][first - 1 : last]
    found = find_table(
        rows, first + np.arange(len(rows)), header=header, na_values=na_values
    )
    if len(choices) == 1:
        return found
    others = quoted(name for name in names if name != sheet)
    message = f"Read sheet {quoted([sheet])}, not {others}; --sheet chooses another."
    return replace(found, notes=(Note("sheet", message), *found.notes))


def _spell(text: str | None, number: float) -> str:
    """Return a cell as text; a number gets the digits that fastexcel's text drops."""
    if text is None or text in ("true", "false") or not np.isfinite(number):
        return text or ""
    # The exponent shows that the point is a decimal mark.
    return text if number.is_integer() and abs(number) < 1e15 else f"{number:.17e}"


def _damaged(kind: str, error: BaseException) -> FileFormatError:
    reason = str(error).strip().partition("\n")[0]
    return FileFormatError(
        f"Cannot read this as {kind} data: {reason!r}. Save it again, or as CSV."
    )
