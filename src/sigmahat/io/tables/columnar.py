"""Parquet, Arrow and NumPy files as sheets, with what they say of their columns."""

import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from sigmahat._data.labels import read_array
from sigmahat._data.parts import parquet_files
from sigmahat.exceptions import FileFormatError
from sigmahat.io.tables.content import Content, check_size, damaged, read_content
from sigmahat.io.tables.sheet import Sheet

_UNNAMED_LEVEL = "__index_level_"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "s": "s"}
_UNITS |= {"min": "m", "T": "m", "S": "s", "ms": "ms"}
_WEEK_ENDS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]


def read_columnar(content: Content) -> Sheet:
    """Return a Parquet or Arrow file, with any index of pandas as its first columns."""
    return _as_sheet(*_load(content))


def read_partitions(folder: Path) -> Sheet:
    """Return the Parquet files below a folder as one, with each ``key=value``."""
    frames, keys, size = [], {}, 0.0
    for file in parquet_files(folder):
        frame, about = _load(read_content(file))
        check_size(size := size + 8 * frame.height * frame.width)
        parts = file.relative_to(folder).parts
        pairs = (map(unquote, part.split("=", 1)) for part in parts if "=" in part)
        keys = {k: pl.lit(v).replace(_NO_PARTITION, "") for k, v in pairs}
        frames.append(frame.with_columns(**keys))
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise damaged("Parquet", error) from None
    index = [
        level for level in about.get("index_columns", []) if isinstance(level, str)
    ]
    sheet = _as_sheet(frame, about | {"index_columns": index})
    return replace(sheet, partitions=tuple(keys))


def _load(content: Content) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return a file's columns, and what pandas wrote about them."""
    source = content.path or io.BytesIO(content.data)
    is_parquet, about = content.data[:4] == b"PAR1", {}
    try:
        scan = (pl.scan_parquet if is_parquet else pl.scan_ipc)(source, glob=False)
        n_rows = scan.select(pl.len()).collect().item()
        check_size(8 * n_rows * len(scan.collect_schema()))
        frame = scan.collect()
        if is_parquet:
            text = pl.read_parquet_metadata(source).get("pandas", "")
        else:  # polars does not pass it on, but it stands as plain JSON in the footer
            start = content.data.rfind(b'{"index_columns"')
            text = content.data[start:].decode(errors="replace") if start > 0 else ""
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged("Parquet" if is_parquet else "Arrow", error) from None
    with suppress(ValueError):
        about = json.JSONDecoder().raw_decode(text)[0]
    extended = (c for c in frame if isinstance(c.dtype, pl.BaseExtension))
    return frame.with_columns(map(_plain, extended)), about


def _as_sheet(frame: pl.DataFrame, about: dict[str, Any]) -> Sheet:
    index = []
    for level in about.get("index_columns", []):
        if isinstance(level, dict):  # a range, which is not stored
            name = level["name"]
            steps = range(level["start"], level["stop"], level["step"])
            if name is None or str(name) in frame or len(steps) != len(frame):
                continue
            frame = frame.with_columns(pl.Series(level := str(name), steps))
        index += [level] if level in frame else []
    columns = sorted(frame, key=lambda column: column.name not in index)
    names = ["" if c.name.startswith(_UNNAMED_LEVEL) else c.name for c in columns]
    declared = names[: len(index)]
    # A lone index with no name is often just what is left of pandas' own numbering.
    is_numbering = declared == [""] and columns[0].dtype.is_integer()
    return Sheet(columns, names, index=() if is_numbering else tuple(declared))


def _plain(column: pl.Series) -> pl.Series:
    """Return a column of an extension type as it is stored, and periods as text."""
    kind: Any = column.dtype
    counts = column.ext.storage()
    if kind.ext_name() != "pandas.period":
        return counts
    frequency = json.loads(kind.ext_metadata() or "{}").get("freq", "")
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    n = counts.fill_null(0).to_numpy()
    if unit == "Q":
        text: Any = [f"{1970 + k // 4}Q{k % 4 + 1}" for k in n]
    elif unit == "W":  # labelled by their last days
        text = np.datetime64("1969-12-28") + 7 * n + _WEEK_ENDS.index(anchor or "SUN")
    elif unit == "B":
        text = np.busday_offset("1970-01-01", n, "forward")
    else:
        text = n.astype(f"datetime64[{_UNITS[unit]}]") if unit in _UNITS else n
    labels = pl.Series(column.name, np.asarray(text).astype(str))
    return labels.str.replace(r"T(\d\d)$", "T$1:00").set(counts.is_null(), "")


def read_npy(data: bytes) -> Sheet:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise damaged("NumPy", error) from None
    if array.ndim not in (1, 2) or not array.size:
        raise FileFormatError(
            f"The array has shape {array.shape}. Save rows and columns of numbers."
        )
    values = read_array(array.reshape(len(array), -1))[0]
    names = [f"column {j + 1}" for j in range(values.shape[1])]
    return Sheet(pl.from_numpy(values, names, orient="row").get_columns(), names)
