"""Results as CSV and JSON, with users' labels kept as text."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from sigmahat._support.atomic import replacing
from sigmahat._support.types import FloatArray

# What a spreadsheet would run as a formula. A signed number is only a number.
_FORMULA = r"^\s*[=+@-]"
_SIGNED_NUMBER = r"^[+-][0-9.,]*([0-9][eE][+-]?[0-9]+)?%?$"
_CELLS_AT_ONCE = 2_000_000  # Ctrl-C is heard only between calls of polars


def write_records(path: Path, fields: Any) -> None:
    """Write named columns, or a polars frame, as CSV. NaN is an empty cell."""
    frame = pl.DataFrame(fields, strict=False)
    _write_csv(path, frame.columns, frame.fill_nan(None))


def write_matrix(
    path: Path, matrix: FloatArray, rows: Sequence[Any], columns: Sequence[Any]
) -> None:
    """Write a matrix as CSV, with labels in the header and the first column."""
    frame = pl.from_numpy(matrix, orient="row")
    labels = pl.Series("label", list(map(str, rows)))
    _write_csv(path, ["", *map(str, columns)], frame.insert_column(0, labels))


def write_sparse(path: Path, matrix: Any, labels: Sequence[Any]) -> None:
    """Write a symmetric sparse matrix as CSV: a line an entry, the upper triangle."""
    upper = scipy.sparse.triu(matrix, format="csr").tocoo()
    names = pl.Series(list(map(str, labels)))
    fields = {"row": names[upper.row], "column": names[upper.col], "value": upper.data}
    write_records(path, fields)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def to_json(content: Any) -> str:
    """Return strict JSON: arrays become lists, and NaN and infinity become null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False) + "\n"


def _write_csv(path: Path, header: list[str], frame: pl.DataFrame) -> None:
    text = pl.col(pl.String)
    live = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    frame = frame.with_columns(
        pl.when(live).then("'" + text).otherwise(text).name.keep()
    )
    with replacing(path) as stream:
        stream.write((",".join(map(_header_cell, header)) + "\n").encode())
        stream.flush()
        for rows in frame.iter_slices(1 + _CELLS_AT_ONCE // frame.width):
            rows.write_csv(stream, include_header=False)


def _header_cell(name: str) -> str:
    if re.match(_FORMULA, name) and not re.match(_SIGNED_NUMBER, name):
        name = f"'{name}"
    quoted = '"{}"'.format(name.replace('"', '""'))
    return quoted if re.search('[",\r\n]', name) else name


def _plain(content: Any) -> Any:
    if isinstance(content, np.ndarray | np.generic):
        content = content.tolist()
    if isinstance(content, pl.DataFrame):
        content = content.to_dicts()
    if isinstance(content, Mapping):
        return {str(key): _plain(value) for key, value in content.items()}
    if isinstance(content, list | tuple | range):
        return list(map(_plain, content))
    if isinstance(content, float):
        return content if math.isfinite(content) else None
    return content if isinstance(content, str | int | None) else str(content)
