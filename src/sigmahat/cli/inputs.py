"""The options that say which table to read, and how."""

import io
import re
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import sigmahat as sh
from sigmahat.cli.terminal import progress, section

if TYPE_CHECKING:
    from sigmahat._data.labels import Table
    from sigmahat._support.notes import Note
    from sigmahat._support.types import FloatArray
    from sigmahat.io.tables import FileTable

_DATA = Parameter(group=Group("Data", sort_key=0))
_FORMAT = Parameter(group=Group("File format (inferred unless given)", sort_key=9))
_SEVERAL = Parameter(consume_multiple=True)
# How a file is spelt, as opposed to what it holds.
_SPELLING = (
    "na_values",
    "keep_codes",
    "separator",
    "decimal",
    "date_format",
    "encoding",
)
# How the messages of `read_table` name an argument.
_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")


@Parameter(name="*")
@dataclass(frozen=True)
class Input:
    """A table to read.

    Parameters
    ----------
    file
        CSV, TSV, Parquet, Arrow, xlsx or npy, perhaps gzipped; - for standard input.
    example
        Bundled data, in place of FILE.
    prices
        The file holds prices: work on their returns. Inferred where those are needed.
    period
        The file holds prices: work on their returns by week or month.
    columns
        Use only these columns.
    exclude
        Leave these columns out.
    index
        The column of row labels, or "none" to read IDs as numbers.
    na_values
        More words or numbers that mean an empty cell.
    keep_codes
        Keep as a number a repeated round value, such as -999, far from the rest.
    transpose
        Each line of the file is a variable.
    long
        The columns of dates, names and values, if the file has a line a value.
    header
        Whether the first line of the table holds names.
    separator
        One character, or "tab".
    decimal
        The decimal mark.
    date_format
        Such as %d/%m/%Y.
    encoding
        Such as cp1251.
    sheet
        The sheet of a workbook.
    lines
        The first and last line to read.
    """

    file: Annotated[Path | None, _DATA] = None
    _: KW_ONLY
    example: Annotated[Literal["wine", "market"] | None, _DATA] = None
    prices: Annotated[bool | None, _DATA, Parameter(negative="--no-prices")] = None
    period: Annotated[Literal["week", "month"] | None, _DATA] = None
    columns: Annotated[list[str] | None, _DATA, _SEVERAL] = None
    exclude: Annotated[list[str] | None, _DATA, _SEVERAL] = None
    index: Annotated[str | None, _FORMAT] = None
    na_values: Annotated[list[str] | None, _FORMAT, _SEVERAL] = None
    keep_codes: Annotated[bool, _FORMAT] = False
    transpose: Annotated[bool, _FORMAT] = False
    long: Annotated[tuple[str, str, str] | None, _FORMAT] = None
    header: Annotated[bool | None, _FORMAT, Parameter(negative="--no-header")] = None
    separator: Annotated[str | None, _FORMAT] = None
    decimal: Annotated[Literal[".", ","] | None, _FORMAT] = None
    date_format: Annotated[str | None, _FORMAT] = None
    encoding: Annotated[str | None, _FORMAT] = None
    sheet: Annotated[str | None, _FORMAT] = None
    lines: Annotated[tuple[int, int] | None, _FORMAT] = None

    @property
    def name(self) -> str:
        if self.file is None:
            return f"the {self.example} example"
        return "standard input" if str(self.file) == "-" else self.file.name

    @property
    def title(self) -> str:
        return self.name if self.file else self.name.capitalize()

    def read(
        self,
        *,
        returns: bool = False,
        matrix: bool = False,
        aside: Sequence[str | None] = (),
    ) -> "FileTable":
        """Read the table, for work on `returns`, or that may be given a `matrix`.

        The columns set `aside` are no variables: `weights` and `groups` take them.
        """
        from sigmahat._data.labels import is_matrix

        if (self.file is None) == (self.example is None):
            raise sh.exceptions.ParameterError(
                "Give one FILE, before any option that takes a list; or else "
                "--example wine or market."
            )
        options = {k: v for k, v in asdict(self).items() if v is not None}
        options.pop("file", None)
        if any(aside):
            options["exclude"] = [*(self.exclude or []), *filter(None, aside)]
        options.setdefault("prices", "auto" if returns else False)
        options["keep_constant"] = returns  # cash
        if self.index == "none":
            options["index"] = False
        try:
            with progress(f"Reading {self.name}"), warnings.catch_warnings():
                # They are among the notes, which the command shows.
                warnings.simplefilter("ignore", sh.exceptions.DataWarning)
                if self.file is None:
                    table = _read_example(options.pop("example"), options)
                else:
                    table = sh.read_table(self.file, **options)
        except sh.SigmahatError as error:
            error.note = _with_options(error.note)
            raise
        table = replace(table, notes=tuple(map(_with_options, table.notes)))
        if not matrix and is_matrix(table.values, table.labels):
            raise sh.exceptions.InputError(
                f"{self.name} holds a symmetric matrix, not observations. Give a "
                "covariance to fit or portfolio with --method precomputed --set "
                "n_samples=N, or pass --index none to take its rows as observations."
            )
        return table

    def weights(self, table: "FileTable", name: str) -> "FloatArray":
        """Return the numbers in a column that was set aside, one for each row."""
        from sigmahat.io.tables.cells import Cells

        cells = Cells.of(_set_aside(table, name), self.na_values or [])
        commas = any(note.kind == "decimal" for note in table.notes)
        commas |= bool((cells.with_comma & ~cells.with_point).any())
        decimal = self.decimal or ("," if commas else ".")
        numbers = cells.with_comma if decimal == "," else cells.with_point
        if not numbers.all():
            with table.labels.naming_errors():
                raise sh.exceptions.InputError(
                    f"--weights must hold numbers, but {name!r} has none in {{rows}}. "
                    "Give such rows a weight, or 0 to leave them out.",
                    rows=(~numbers).nonzero()[0],
                )
        return cells.numbers(decimal)

    def groups(self, table: "FileTable", name: str) -> list[str | None]:
        """Return the text in a column that was set aside; None where it is blank."""
        return [text or None for text in _set_aside(table, name)]

    def beside(self, file: Path) -> "Input":
        """Return the input for a file of other variables, such as factors."""
        return Input(file, **{name: getattr(self, name) for name in _SPELLING})

    def factors(self, file: Path, table: "FileTable") -> tuple["Table", list[str]]:
        """Return a file's factors on the rows of `table`, and lines on its reading."""
        source = self.beside(file)
        factors = source.read()
        return factors.aligned_with(table), source.lines_about(factors)

    def summary(self, table: "FileTable") -> dict[str, Any]:
        """Return what was read, for the JSON summary."""
        import numpy as np

        return {
            "source": self.name,
            "rows_in_file": len(table.file_rows),
            "rows": len(table),
            "columns": table.shape[1],
            "empty_cells": int(np.isnan(table.values).sum()),
            "notes": table.notes,
        }

    def lines_about(self, table: "FileTable", unless: str | None = None) -> list[str]:
        """Return what was read and what looks doubtful, `unless` it says this."""
        from sigmahat._support.notes import counted

        (n, p), empty = table.shape, self.summary(table)["empty_cells"]
        size = f"{counted(n, 'row')} and {counted(p, 'column')} from {self.name}"
        gaps = f", with {counted(empty, 'empty cell')} ({empty / (n * p):.1%})"
        doubts = [note for note in table.notes if note.kind == "warning"]
        doubts = [note for note in doubts if not (unless and unless in note)]
        facts = [note for note in table.notes if note.kind != "warning"]
        return [
            *section("Read", [f"{size}{gaps if empty else ''}.", *facts], most=12),
            *section("Warning", doubts),
        ]


def about_weights(table: "FileTable", name: str, weights: "FloatArray") -> "Note":
    """Return a note on what the weights in a column leave of the rows."""
    from sigmahat.matrix.moments import effective_size

    size, zeros = effective_size(weights / weights.max()), int((weights == 0).sum())
    text = f"Weighted by {name!r}, the table is worth {size:,.1f} rows."
    text += " A weight of 0 left out {rows}." if zeros else ""
    note = sh.Note("weights", text, rows=(weights == 0).nonzero()[0], n_effective=size)
    return table.labels.on([note])[0]


def _set_aside(table: "FileTable", name: str) -> Any:
    """Return a column that is no variable as text, in the order of the table's rows."""
    from sigmahat.io.tables.sheet import as_text

    if name not in table.others:
        raise sh.exceptions.ParameterError(
            f"{name!r} is not a column with one value for each row. Name one such "
            "column, of a table that is neither long nor transposed."
        )
    return as_text(table.others[name].gather(table.positions))


def _with_options(note: "Note") -> "Note":
    """Return a note with each argument that it names spelt as the command's option."""

    def option(found: re.Match[str]) -> str:
        name, value = found.groups("True")
        if name not in Input.__dataclass_fields__:
            return found[0]
        flag = name.replace("_", "-")
        if value in ("True", "False"):
            return f"--{flag}" if value == "True" else f"--no-{flag}"
        words = re.findall(r"""'([^']*)'|"([^"]*)"|([^(), ]+)""", value)
        return " ".join([f"--{flag}", *(shlex.quote("".join(word)) for word in words)])

    text = _ARGUMENT.sub(option, note)
    where: dict[str, Any] = {"rows": note.rows, "columns": note.columns}
    return note if text == note else sh.Note(note.kind, text, **where, **note.facts)


def _read_example(name: str, options: dict[str, Any]) -> "FileTable":
    """Read an example as a file would be, so that every option applies to it."""
    import polars as pl

    if name == "wine":
        from sklearn.datasets import load_wine

        wine = load_wine()
        frame = pl.from_numpy(wine.data, wine.feature_names, orient="row")
        about = [sh.Note("example", "Chemical analyses of wines from three cultivars.")]
    else:
        returns = sh.simulate.market()
        frame = pl.from_numpy(returns.values, returns.labels.columns, orient="row")
        frame.insert_column(0, pl.Series("date", returns.labels.rows))
        about = list(returns.notes)
    stream = io.BytesIO()
    frame.write_parquet(stream)
    stream.seek(0)
    table = sh.read_table(stream, **options)
    return replace(table, notes=(*about, *table.notes))
