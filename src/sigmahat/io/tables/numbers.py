"""Columns of a sheet as numbers: all of a column, or an error that names the cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from sigmahat._support.notes import Note, counted
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.exceptions import FileFormatError, NotNumericError
from sigmahat.io.tables.cells import CURRENCY, DOUBTFUL_EMPTY, Cells, nearly_numbers
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.sheet import Sheet, quoted

_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True, eq=False)
class Numbers:
    """The values of the columns asked for; those that hold text are all NaN."""

    values: FloatArray
    is_text: BoolArray
    notes: list[Note]


def read_numbers(sheet: Sheet, chosen: list[int], form: Format) -> Numbers:
    """Convert the `chosen` columns of a sheet."""
    values = np.empty((len(chosen), len(sheet.columns[0])))
    written, is_text = np.zeros((2, len(chosen)), bool)
    # Column by column is three times as fast as polars' own copy of a whole frame.
    for k, j in enumerate(chosen):
        column = sheet.columns[j]
        if (kind := column.dtype) == pl.Float64:
            values[k] = column.to_numpy()
        elif kind.is_numeric() or kind in (pl.Boolean, pl.Null):
            values[k] = column.cast(pl.Float64).to_numpy()
        else:
            values[k], written[k], is_text[k] = np.nan, kind == pl.String, True
    decimal, notes = form.decimal or sheet.decimal, []
    if written.any():
        block = _Block.of(sheet, list(compress(chosen, written)), form.na_values)
        decimal = decimal or block.decimal_mark()
        if form.decimal is None:
            block.check_thousands(decimal)
        values[written], is_text[written] = block.convert(decimal)
        notes = block.notes(decimal, ~is_text[written])
    if decimal == ",":
        notes.insert(0, Note("decimal", "The decimal mark is a comma."))
    if form.na_values:
        codes = Cells.of(pl.Series(form.na_values), []).under_either_mark()
        values[np.isin(values, codes)] = np.nan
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

    def _having(self, among: BoolArray, pattern: str) -> BoolArray:
        """Mark the cells `among` some that hold a pattern."""
        if not among.any():
            return among.copy()
        return among & self._shaped(self.cells.matching(pattern))

    def _first(self, mask: BoolArray) -> str:
        k, row = np.unravel_index(mask.argmax(), mask.shape)
        return self.sheet.cell(int(row), self.columns[k])

    def decimal_mark(self) -> str:
        """Return the mark that the numbers prove, or else the separator implies."""
        point, comma = map(self._shaped, [self.cells.with_point, self.cells.with_comma])
        if self.sheet.separator == ",":  # where 10.100.200.300 proves nothing
            comma = (comma & point) | self._having(comma, ",")
        for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if for_point or for_comma:
            return "." if for_point >= for_comma else ","
        # Every number is now whole or like 1.234, which may be a thousand times more.
        usual = "," if self.sheet.separator == ";" else "."
        marked = self._having(point, f"[{usual}]")
        doubtful = self._having(point, f"[{_OTHER_MARK[usual]}]")
        if self.sheet.separator not in (",", ";"):
            doubtful |= marked & (point & ~marked).any(axis=1, keepdims=True)
        if doubtful.any():
            raise self._ambiguous(doubtful)
        return usual if marked.any() else "."

    def check_thousands(self, decimal: str) -> None:
        """Refuse 1,234 among decimals such as 1.5: it may be a slip for 1.234."""
        valid = self.cells.with_point if decimal == "." else self.cells.with_comma
        either = self._shaped(self.cells.with_point & self.cells.with_comma)
        grouped = self._having(self._shaped(valid), f"[{_OTHER_MARK[decimal]}]")
        # 1,234.5 or 1,234,567 shows the file's habit.
        if not grouped.any() or (grouped & ~either).any():
            return
        fractional = self._having(self._shaped(valid), f"[{decimal}]")
        if (doubtful := grouped & fractional.any(axis=1, keepdims=True)).any():
            raise self._ambiguous(doubtful)

    def _ambiguous(self, cells: BoolArray) -> FileFormatError:
        return FileFormatError(
            f"The mark in {self._first(cells)} may be for decimals or for thousands. "
            "Correct the cell, or name the mark: `decimal='.'` or `decimal=','`."
        )

    def convert(self, decimal: str) -> tuple[FloatArray, BoolArray]:
        """Return the values, and which columns hold text instead."""
        values = self.cells.numbers(decimal).reshape(len(self.columns), -1)
        number = ~np.isnan(values)
        other = ~number & ~self._shaped(self.cells.empty)
        is_text = np.count_nonzero(other, axis=1) > 0
        has_digits = (number | self._having(other, "[0-9]")).any(axis=1)
        for k in np.flatnonzero(is_text & has_digits).tolist():
            self._check_is_text(k, number, other)
        values[is_text] = np.nan
        self._check_one_unit(number & ~is_text[:, None], values)
        return values, is_text

    def _check_is_text(self, k: int, number: BoolArray, other: BoolArray) -> None:
        """Refuse to set aside a column that was meant to hold numbers."""
        words = self.sheet.columns[self.columns[k]].filter(other[k])
        nearly = nearly_numbers(words)
        n_numbers = number[k].sum() + words.filter(nearly).n_unique()
        if n_numbers and n_numbers >= words.filter(~nearly).n_unique():
            here = other & (np.arange(len(other)) == k)[:, None]
            more = f" (and {len(words) - 1:,} more there)" if len(words) > 1 else ""
            marked = (self.cells.with_point | self.cells.with_comma)[here.argmax()]
            raise NotNumericError(
                f"Found {self._first(here)}{more}, which is not a number. Correct "
                f"it, {'name the `decimal` mark, ' if marked else ''}read it as empty "
                "with `na_values`, leave the column out with `exclude`, or make it the "
                "row labels with `index`."
            )

    def _check_one_unit(self, number: BoolArray, values: FloatArray) -> None:
        signed = self._having(number, f"[%{CURRENCY}]")
        if not signed.any():
            return
        for unit in f"%{CURRENCY}":
            marked = self._having(signed, f"[{unit}]")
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
        group = _OTHER_MARK[decimal]
        number = numeric[:, None] & ~self._shaped(self.cells.empty)
        notes = []
        for kind, pattern, reading in [
            ("thousands", f"[{group}]", f"a {_MARK_NAMES[group]} between thousands"),
            ("percent", "%", "a percent sign, divided by 100"),
            ("currency", f"[{CURRENCY}]", "a currency sign"),
            ("brackets", "[(]", "brackets, as negative"),
        ]:
            if (found := self._having(number, pattern)).any():
                amount = counted(found.sum(), "number")
                message = f"Read {amount} with {reading}, from {self._first(found)}."
                notes.append(Note(kind, message))
        text = self.cells.text.filter((numeric[:, None] & ~number).ravel())
        doubtful = text.filter(text.str.contains(DOUBTFUL_EMPTY))
        if len(doubtful):
            spellings = quoted(doubtful.unique(maintain_order=True))
            message = f"Read {spellings} as empty, in {counted(len(doubtful), 'cell')}."
            notes.append(Note("empty", message))
        return notes
