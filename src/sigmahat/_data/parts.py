"""Tables larger than memory, read part by part: Dask frames and Parquet data sets."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sigmahat._data.labels import Labels, Table, read_matrix
from sigmahat._support.checks import check_integer
from sigmahat._support.parallel import parallel_stream, stream_partitions
from sigmahat._support.types import TableLike
from sigmahat.exceptions import FileFormatError, ParameterError

Result = TypeVar("Result")

_PART_CELLS = 1_000_000
_LEAST_PART_ROWS = 2000  # or adding up each part's p x p sums would take the time
_SECONDS_PER_CELL = 3e-8
# What pandas and Dask call an index that they have written as a column.
_INDEX_COLUMNS = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Parquet:
    """A Parquet data set, to be read in parts. A plain path also serves.

    Parameters
    ----------
    path : str or path
        A file, a folder of ``.parquet`` files, or a pattern with ``*``. Files are
        read in the order of their names, with 10 after 9. On a cluster, every
        worker must find them at the same path.
    columns : sequence of str, optional
        Read only these.
    part_rows : int, optional
        The most rows in a part; by default, a million cells' worth, or 2,000.
    """

    path: str | os.PathLike[str]
    columns: Sequence[str] | None = None
    part_rows: int | None = None


class _Part(NamedTuple):
    file: Path
    start: int
    rows: range  # among those of all the files


def in_parts(source: object) -> bool:
    """Tell whether `source` is a Dask frame or names a Parquet data set."""
    kind = type(source)
    is_dask_frame = hasattr(kind, "to_delayed") and hasattr(kind, "columns")
    return is_dask_frame or isinstance(source, Parquet | str | os.PathLike)


def map_parts(
    function: Callable[..., Result],
    source: Any,
    *shared: Any,
    columns: Sequence[Any] | None = None,
    n_jobs: int | None = None,
) -> Iterator[Result]:
    """Yield ``function(*shared, table)`` for each part that has rows, in order.

    Each part is a checked `Table`, of `columns` alone if the source has them all.
    """
    if not in_parts(source):
        raise ParameterError(
            f"Expected a Dask frame or the path of a Parquet data set, but got "
            f"{type(source).__name__}. A table in memory needs no parts."
        )
    if isinstance(source, str | os.PathLike):
        source = Parquet(source)
    if isinstance(source, Parquet):
        parts, names = _plan(source, columns)
        seconds = _SECONDS_PER_CELL * len(names) * sum(len(p.rows) for p in parts)
        work = function, shared, names
        return parallel_stream(
            _on_file, parts, *work, n_jobs=n_jobs, seconds=seconds, paced=True
        )
    frame = source[_chosen(list(source.columns), columns)]
    results = stream_partitions(_on_partition, frame, function, shared)
    return (result for each in results for result in each)


def score_parts(
    detector: Any, source: Any, *, n_jobs: int | None = None
) -> Iterator[Any]:
    """Score a table larger than memory, and yield a frame for each part, in order.

    Only a few parts are in memory at once. The figures are those that the detector
    gives the same rows in memory.

    Parameters
    ----------
    detector : OutlierDetector
        Fitted, and flagging by `level`. If its columns have names, any other
        columns of the source are ignored.
    source : Dask frame, path or Parquet
    n_jobs : int, optional
        Threads for Parquet files. None uses every core where that pays.

    Yields
    ------
    frame
        ``row``, ``distance`` (squared), ``pvalue`` and ``outlier``. For a Dask frame
        it is pandas and the rows are its index; for files it is polars and the rows
        count from 0 across them.
    """
    detector._check_fitted()
    if detector.fdr is not None:
        raise ParameterError(
            "A false discovery rate needs all the p-values at once, so parts cannot "
            "be flagged by it. Use set_params(fdr=None, level=...)."
        )
    fitted = detector._labels.columns
    return map_parts(_score, source, detector, columns=fitted, n_jobs=n_jobs)


def _score(detector: Any, table: Table) -> Any:
    distances, pvalues = detector._score(table)
    rows = table.labels.rows
    return table.labels.records(
        {
            "row": np.arange(rows.start, rows.stop) if type(rows) is range else rows,
            "distance": distances,
            "pvalue": pvalues,
            "outlier": pvalues <= detector._threshold(pvalues),
        }
    )


def _plan(
    source: Parquet, wanted: Sequence[Any] | None
) -> tuple[list[_Part], list[str]]:
    """Return the parts, and the columns to read, from the files' metadata alone."""
    import polars as pl

    parts: list[_Part] = []
    names, done = list(source.columns or []), 0
    for file in parquet_files(Path(source.path).expanduser().absolute()):
        try:
            scan = pl.scan_parquet(file, glob=False)
            present, length = scan.collect_schema(), scan.select(pl.len()).collect()
        except pl.exceptions.PolarsError as error:
            raise FileFormatError(
                f"{file} is not a Parquet file ({error}). Read other formats with "
                "read_table, or as a Dask frame."
            ) from None
        variables = [name for name in present if not _INDEX_COLUMNS.fullmatch(name)]
        names = names or _chosen(variables, wanted)
        missing = set(names) - set(present)
        extra = set() if source.columns or wanted else set(variables) - set(names)
        if missing or extra:
            raise FileFormatError(
                f"{file} has {'no' if missing else 'a further'} column "
                f"{min(missing or extra)!r}. Name columns that every file has, with "
                "Parquet(path, columns=...)."
            )
        size = max(_PART_CELLS // max(len(names), 1), _LEAST_PART_ROWS)
        if source.part_rows is not None:
            size = check_integer("part_rows", source.part_rows, minimum=1)
        rows = range(done, done + length.item())
        parts += [_Part(file, i, rows[i : i + size]) for i in range(0, len(rows), size)]
        done = rows.stop
    return parts, names


def parquet_files(path: Path) -> list[Path]:
    """Return the files of a folder or a pattern by their names, with 10 after 9."""
    if path.is_dir():
        # Writers keep their drafts and logs under names that start with _ or a dot.
        found = [
            file
            for file in path.rglob("*")
            if file.name.endswith((".parquet", ".parq", ".parquet.gzip"))
            and not any(part[0] in "_." for part in file.relative_to(path).parts)
        ]
    elif path.exists():
        found = [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = sorted(filter(Path.is_file, found), key=_natural)
    if not files:
        raise FileFormatError(f"Found no Parquet files at {path}. Check the path.")
    return files


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _chosen(present: list[Any], wanted: Sequence[Any] | None) -> list[Any]:
    return list(wanted) if wanted and set(wanted) <= set(present) else present


def _on_file(
    function: Callable[..., Result], shared: Any, names: list[str], part: _Part
) -> Result:
    import polars as pl

    scan = pl.scan_parquet(part.file, glob=False).select(names)
    frame = scan.slice(part.start, len(part.rows)).collect()
    labels = Labels(part.rows, names, "polars")
    with labels.naming_errors():
        values = read_matrix(frame)[0]
    return function(*shared, Table(values, labels))


def _on_partition(
    function: Callable[..., Result], shared: Any, frame: TableLike
) -> list[Result]:
    return [function(*shared, Table(*read_matrix(frame)))] if len(frame) else []
