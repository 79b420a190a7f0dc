"""Columns of a sheet as numbers: all of a column, or an error that names the cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sigmahat._types import BoolArray, FloatArray
from sigmahat.exceptions import FileFormatError, NotNumericError
from sigmahat.notes import Note, counted
from sigmahat.tables.cells import CURRENCY, DATE, DOUBTFUL_EMPTY, Cells
from sigmahat.tables.sheet import Sheet, quoted

_MARK_NAMES = {".": "point", ",": "comma"}
# A measurement that is not quite a number, such as "<0.5" or "12 kg".
_NEARLY_A_NUMBER = r"^(?:[A-Z]{3} )?[^\pL0-9]*[0-9][0-9.,' ]*(?: \pL{1,4}|[^\pL0-9]*)$"


@dataclass(frozen=True, eq=False)
class Numbers:
    """The values of the columns asked for; those that hold text are all NaN."""

    values: FloatArray
    is_text: BoolArray
    notes: list[Note]


def read_numbers(
    sheet: Sheet, chosen: list[int], decimal: str | None, na_values: Sequence[str]
) -> Numbers:
    """Convert the `chosen` columns of a sheet."""
    n = len(sheet.columns[0])
    values = np.empty((len(chosen), n))
    is_text = np.zeros(len(chosen), bool)
    written, notes, has_floats = [], [], False
    for k, j in enumerate(chosen):
        column = sheet.columns[j]
        if column.dtype == pl.String:
            written.append(k)
        elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            values[k], has_floats = column.cast(pl.Float64).to_numpy(), True
        else:
            values[k], is_text[k] = np.nan, True
    if written:
        block = _Block.of(sheet, [chosen[k] for k in written], na_values)
        decimal = decimal or ("." if has_floats else block.decimal_mark())
        values[written], is_text[written] = block.convert(decimal)
        notes = block.notes(decimal, ~is_text[written])
    for code in pl.Series(na_values, dtype=pl.String).str.replace(",", "."):
        if (number := pl.Series([code]).cast(pl.Float64, strict=False)[0]) is not None:
            values[values == number] = np.nan
    return Numbers(values.T, is_text, notes)


@dataclass(frozen=True, eq=False)
class _Block:
    """The columns that came as text. Masks have one row for each column."""

    sheet: Sheet
    columns: list[int]
    cells: Cells

    @classmethod
    def of(cls, sheet: Sheet, columns: list[int], na_values: Sequence[str]) -> "_Block":
        text = pl.concat([sheet.columns[j] for j in columns], rechunk=True)
        return cls(sheet, columns, Cells.of(text, na_values))

    def _shaped(self, flags: BoolArray) -> BoolArray:
        return flags.reshape(len(self.columns), -1)

    def _having(self, pattern: str) -> BoolArray:
        return self._shaped(self.cells.matching(pattern))

    def _first(self, mask: BoolArray) -> str:
        k, row = np.unravel_index(mask.argmax(), mask.shape)
        return self.sheet.cell(int(row), self.columns[k])

    def decimal_mark(self) -> str:
        """Return the mark that the numbers prove, or else the separator implies."""
        point, comma = map(self._shaped, [self.cells.with_point, self.cells.with_comma])
        for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if for_point or for_comma:
            return "." if for_point >= for_comma else ","
        # Every number is now whole or like 1.234, which may be a thousand times more.
        usual, other = ",." if self.sheet.separator == ";" else ".,"
        marked = point & self._having(f"[{usual}]")
        doubtful = point & self._having(f"[{other}]")
        if self.sheet.separator not in (",", ";"):
            doubtful |= marked & (point & ~marked).any(axis=1, keepdims=True)
        if doubtful.any():
            raise self._ambiguous(doubtful)
        return usual if marked.any() else "."

    def _ambiguous(self, cells: BoolArray) -> FileFormatError:
        return FileFormatError(
            f"The mark in {self._first(cells)} may be for decimals or for thousands. "
            "Name the decimal mark with --decimal . or --decimal , or correct the cell."
        )

    def convert(self, decimal: str) -> tuple[FloatArray, BoolArray]:
        """Return the values, and which columns hold text instead."""
        values = self.cells.numbers(decimal).reshape(len(self.columns), -1)
        number = ~np.isnan(values)
        other = ~number & ~self._shaped(self.cells.empty)
        is_text = other.any(axis=1)
        for k in np.flatnonzero(is_text):
            self._check_is_text(k, number, other)
        values[is_text] = np.nan
        self._check_one_unit(number & ~is_text[:, None], values)
        return values, is_text

    def _check_is_text(self, k: int, number: BoolArray, other: BoolArray) -> None:
        """Refuse to set aside a column that was meant to hold numbers."""
        words = self.sheet.columns[self.columns[k]].filter(other[k]).str.strip_chars()
        nearly = words.str.contains(_NEARLY_A_NUMBER) & ~words.str.contains(DATE)
        n_numbers = number[k].sum() + nearly.sum()
        if n_numbers and n_numbers >= words.filter(~nearly).n_unique():
            here = other & (np.arange(len(other)) == k)[:, None]
            more = f" (and {len(words) - 1:,} more there)" if len(words) > 1 else ""
            raise NotNumericError(
                f"Found {self._first(here)}{more}, which is not a number. Correct "
                "it, read it as empty with --na-values, leave the column out with "
                "--exclude, or make it the row labels with --index."
            )

    def _check_one_unit(self, number: BoolArray, values: FloatArray) -> None:
        signed = number & self._having(f"[%{CURRENCY}]")
        if not signed.any():
            return
        for unit in f"%{CURRENCY}":
            marked = signed & self._having(f"[{unit}]")
            # A bare 5 beside 5% may mean either; beside $5 it can only be dollars.
            rivals = (number & (values != 0) if unit == "%" else signed) & ~marked
            rivals &= marked.any(axis=1, keepdims=True)
            if rivals.any():
                marked &= rivals.any(axis=1, keepdims=True)
                raise FileFormatError(
                    f"Found {self._first(marked)}, but {self._first(rivals)}. Write "
                    "the whole column in one unit."
                )

    def notes(self, decimal: str, numeric: BoolArray) -> list[Note]:
        """Say how the cells of the `numeric` columns were understood."""
        group = "," if decimal == "." else "."
        number = numeric[:, None] & ~self._shaped(self.cells.empty)
        notes = []
        if decimal == ",":
            notes.append(Note("decimal", "The decimal mark is a comma."))
        for kind, pattern, reading in [
            ("thousands", f"[{group}]", f"a {_MARK_NAMES[group]} between thousands"),
            ("percent", "%", "a percent sign, divided by 100"),
            ("currency", f"[{CURRENCY}]", "a currency sign"),
            ("brackets", "[(]", "brackets, as negative"),
        ]:
            if (found := number & self._having(pattern)).any():
                amount = counted(found.sum(), "number")
                message = f"Read {amount} with {reading}, from {self._first(found)}."
                notes.append(Note(kind, message))
        text = self.cells.text.filter((numeric[:, None] & ~number).ravel())
        doubtful = text.filter(text.str.to_lowercase().is_in(DOUBTFUL_EMPTY))
        if len(doubtful):
            spellings = quoted(doubtful.unique(maintain_order=True))
            message = f"Read {spellings} as empty, in {counted(len(doubtful), 'cell')}."
            notes.append(Note("empty", message))
        return notes
