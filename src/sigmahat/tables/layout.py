"""Finding the table among the lines of a file: its header, rows and what to skip."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sigmahat._types import BoolArray, IntArray
from sigmahat.exceptions import FileFormatError
from sigmahat.notes import Note, counted, listed
from sigmahat.tables.cells import Cells, Kind
from sigmahat.tables.sheet import Sheet, quoted

TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|mean|average|gesamt|summe):?\s*")
_CHOOSE_LINES = "If the table is elsewhere, give its lines with --lines FIRST LAST."


def find_table(
    rows: Sequence[Sequence[str]],
    lines: IntArray,
    *,
    header: bool | None,
    na_values: Sequence[str],
) -> Sheet:
    """Return the longest table among `rows`, with a note of every line skipped.

    A line that may be part of the table is never skipped: if it does not fit,
    that is an error.
    """
    grid = _Grid.of(rows, lines, na_values)
    runs = grid.runs()
    run = max(runs, key=len)
    above = max((other[-1] + 1 for other in runs if other[0] < run[0]), default=0)
    heading = grid.heading(above, run[0])
    notes = []
    if not heading and (header or (header is None and grid.names_are_numbers(run))):
        heading = [run[0]]
        notes.append(Note("header", f"Took line {lines[run[0]]} as the column names."))
    start = heading[-1] + 1 if heading else grid.first_row(above, run[0])
    if header is False and heading:
        start, heading = heading[0], []
    body = grid.body(start, run, heading)
    names, named_by = grid.names(heading, body)
    if not heading:
        notes.append(Note("header", "Found no header, so the columns are numbered."))
    if len(runs) > 1:
        message = (
            f"The file holds {len(runs)} tables. Read the longest, in lines "
            f"{lines[body[0]]} to {lines[body[-1]]}; --lines chooses another."
        )
        notes.append(Note("warning", message))
    skipped = np.setdiff1d(np.flatnonzero(grid.filled), [*named_by, *body])
    if len(skipped):
        first = quoted([" ".join(rows[skipped[0]]).strip()])
        message = f"Skipped {_spans(lines[skipped])}, starting {first}."
        notes.append(Note("skipped", message, lines=lines[skipped].tolist()))
    return Sheet(grid.columns(body), names, lines[body], notes=tuple(notes))


@dataclass(frozen=True, eq=False)
class _Grid:
    """The kind of every cell, with rows cut or padded to the table's width."""

    rows: Sequence[Sequence[str]]
    lines: IntArray
    text: pl.Series  # every cell, row after row
    starts: IntArray
    kinds: IntArray
    filled: IntArray  # cells that are not blank
    full: BoolArray  # as wide as the table
    typed: BoolArray  # per column: mostly numbers or dates
    fits: IntArray  # numbers and dates in typed columns
    misfits: IntArray  # words in typed columns

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[str]], lines: IntArray, na_values: Sequence[str]
    ) -> "_Grid":
        text = pl.Series(list(itertools.chain.from_iterable(rows)), dtype=pl.String)
        cells = Cells.of(text, na_values)
        flat, written = cells.kinds(), (cells.text != "").to_numpy()
        lengths = np.fromiter(map(len, rows), np.intp, len(rows))
        starts = np.cumsum(lengths) - lengths
        row = np.repeat(np.arange(len(rows)), lengths)
        column = np.arange(len(row)) - starts[row]
        numbers = np.bincount(row[flat == Kind.NUMBER], minlength=len(rows))
        if not numbers.any():
            raise FileFormatError(
                "Found no numbers. Expected a table with a row for each observation; "
                "if it is one, name what divides its cells with --separator."
            )
        width = np.bincount(lengths, weights=numbers).argmax()
        inside = column < width
        kinds = np.zeros((len(rows), width), np.int8)
        kinds[row[inside], column[inside]] = flat[inside]
        full = lengths >= width
        full[row[written & ~inside]] = False
        words = kinds == Kind.WORD
        values = ~words & (kinds != Kind.EMPTY)
        sample = full & (numbers > 0)
        # One word is allowed for, since a header may hold numbers as well.
        typed = values[sample].sum(0) >= np.maximum(words[sample].sum(0), 1)
        filled = np.bincount(row[written], minlength=len(rows))
        fits, misfits = (values & typed).sum(axis=1), (words & typed).sum(axis=1)
        return cls(rows, lines, text, starts, kinds, filled, full, typed, fits, misfits)

    @property
    def width(self) -> int:
        return self.kinds.shape[1]

    def runs(self) -> list[IntArray]:
        """Return the rows of numbers, split wherever another table begins."""
        numeric = self.full & (self.kinds == Kind.NUMBER).any(axis=1)
        clean = np.flatnonzero(numeric & (self.misfits == 0))
        clean = clean if len(clean) else np.flatnonzero(numeric)
        gaps = np.flatnonzero(np.diff(clean) > 2) + 1
        breaks = [i for i in gaps if self._begins_table(clean[i - 1] + 1, clean[i])]
        return np.split(clean, breaks)

    def _begins_table(self, start: int, stop: int) -> bool:
        """Tell whether these rows are a break or title and then a header."""
        heading = self.heading(start, stop)
        if not heading or heading[0] == start or self.width == 1:
            return False
        return bool(self.misfits[heading[0]] > max(self.fits[heading[0]], 1))

    def heading(self, start: int, stop: int) -> list[int]:
        """Return the rows of names nearest above row `stop`."""
        found: list[int] = []
        for i in range(stop - 1, start - 1, -1):
            if self._holds_names(i) and not self._is_damaged_row(i, start):
                found.insert(0, i)
            elif found:
                break
        return found[-1:] if self.width == 1 else found

    def _holds_names(self, i: int) -> bool:
        if not (self.misfits[i] or self._is_row_of_dates(i)):
            return False
        if self.filled[i] == 1:  # a title, unless there is one column to name
            return bool((self.kinds == Kind.NUMBER).sum(axis=0).astype(bool).sum() == 1)
        return bool(2 * self.filled[i] >= self.typed.sum())

    def _is_row_of_dates(self, i: int) -> bool:
        dates = self.kinds == Kind.DATE
        return bool((dates[i] & (dates.sum(axis=0) == 1)).sum() > 1)

    def _is_damaged_row(self, i: int, start: int) -> bool:
        """Tell a first row with a stray word from a header with numbers in it."""
        while i > start and self.fits[i] and self.full[i]:
            i -= 1
            if self.full[i] and self.misfits[i] > self.fits[i] and self.filled[i] > 1:
                return bool(self.misfits[i] == self.typed.sum())
        return False

    def first_row(self, above: int, first: int) -> int:
        """Return where a table with no header starts: at its first row, however bad."""
        while first > above and self.kinds[first - 1, 0] in (Kind.NUMBER, Kind.DATE):
            first -= 1
        return first

    def names_are_numbers(self, run: IntArray) -> bool:
        """Tell whether a first row such as 0, 1, 2 or 2019, 2020 is the header."""
        if self._is_row_of_dates(run[0]):
            return True
        numeric = np.flatnonzero(self.kinds[run[0]] == Kind.NUMBER)
        if len(run) < 3 or len(numeric) < 2:
            return False
        text = self.text.gather((self.starts[run[:20], None] + numeric).ravel())
        values = Cells.of(text, []).numbers(",")
        values = np.where(np.isnan(values), Cells.of(text, []).numbers("."), values)
        first, *rest = np.nan_to_num(values, posinf=0, neginf=0).reshape(
            -1, len(numeric)
        )
        if len(set(first)) < len(first):
            return False
        steps = np.diff(first)
        even = np.allclose(steps, steps[0], atol=0)
        whole = not (first % 1).any() and (np.array(rest) % 1 != 0).mean() > 0.8
        corner = not self.rows[run[0]][0].strip() and self.kinds[run[1:], 0].all()
        if even and (whole or (corner and len(first) > 2) or len(first) > 7):
            return True
        if len(first) > 2 and (whole or (even and abs(steps[0]) == 1)):
            raise FileFormatError(
                f"Line {self.lines[run[0]]} may hold column names or values: "
                f"{quoted(self.rows[run[0]])}. Say which with --header or --no-header."
            )
        return False

    def body(self, start: int, run: IntArray, heading: list[int]) -> IntArray:
        """Return the table's rows from `start`, less blanks, remarks and footers."""
        stop = run[-1] + 1
        while stop < len(self.rows) and self._continues(stop):
            stop += 1
        keep = np.ones(stop - start, bool)
        for i in np.setdiff1d(np.arange(start, stop), run):
            keep[i - start] = not self._is_aside(i, run[0], heading)
            if keep[i - start] and not self.full[i]:
                raise self._wrong_width(i)
        body = start + np.flatnonzero(keep)
        while len(body) > 1 and TOTAL.fullmatch(self.rows[body[-1]][0]):
            body = body[:-1]
        if not len(body):
            raise FileFormatError(f"There is a header but no rows. {_CHOOSE_LINES}")
        return body

    def _continues(self, i: int) -> bool:
        """Tell whether a row under the last clean one is still part of the table."""
        if not self.filled[i]:
            later = np.flatnonzero(self.filled[i:])
            ends = not len(later)
            return self.full[i] if ends else self._opens_with_value(i + later[0])
        if self._opens_with_value(i) or self.width == 1:
            return True
        if self.filled[i] == 1 and self.kinds[i, 0] == Kind.WORD:
            return False
        return bool(self.full[i] or self.fits[i] > self.misfits[i])

    def _opens_with_value(self, i: int) -> bool:
        return self.kinds[i, 0] in (Kind.NUMBER, Kind.DATE) and not self.misfits[i] > 1

    def _is_aside(self, i: int, first: int, heading: list[int]) -> bool:
        """Tell whether a row inside the table is blank, a remark or the header."""
        if not self.filled[i]:
            # Without labels, a row of bare separators is a row with no values.
            labelled = self.kinds[first, 0] in (Kind.DATE, Kind.WORD)
            return bool(labelled or not self.full[i])
        if any(self.rows[i] == self.rows[j] for j in heading):
            return True
        if self.rows[i][0].lstrip().startswith("#") and self.kinds[i, 0] == Kind.WORD:
            return bool(self.typed[0] or not self.full[i])
        alone = self.filled[i] == 1 and self.kinds[i, 0] == Kind.WORD
        return bool(alone and self.width > 1 and (self.typed[0] or not self.full[i]))

    def names(self, heading: list[int], body: IntArray) -> tuple[list[str], list[int]]:
        """Return the column names, and the rows that they were taken from."""
        used = self.kinds[body].any(axis=0)
        levels = [self._names_in(i, body) for i in heading if self.full[i]]
        heading = [i for i in heading if self.full[i]] or heading[-1:]
        levels = levels or [self._names_in(i, body) for i in heading]
        for i, names in zip(heading, levels, strict=True):
            given = list(itertools.compress(names, used))
            if len(set(given)) == len(given) and all(given[1:]):
                return names, [i]
        joined = [" ".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
        return joined or [""] * self.width, heading

    def _names_in(self, i: int, body: IntArray) -> list[str]:
        names = [" ".join(name.split()) for name in self.rows[i]]
        if names[0] == "#" and len(names) > self.width:
            del names[0]
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
        if any(names[self.width :]):
            raise self._wrong_width(i)
        if not self.kinds[body, len(names) :].any():
            return (names + [""] * self.width)[: self.width]
        if len(names) == self.width - 1 and self._has_row_names(body):
            return ["", *names]  # as R writes a header
        raise self._wrong_width(i)

    def _has_row_names(self, body: IntArray) -> bool:
        first = self.text.gather(self.starts[body])
        counts = first.cast(pl.Int64, strict=False)
        if counts.null_count():
            return not (self.kinds[body, 0] == Kind.NUMBER).any()
        return self.width > 2 and counts.is_sorted() and bool(counts.is_unique().all())

    def columns(self, body: IntArray) -> list[pl.Series]:
        text = self.text.gather(
            (np.arange(self.width)[:, None] + self.starts[body]).ravel()
        )
        return [text.slice(j * len(body), len(body)) for j in range(self.width)]

    def _wrong_width(self, i: int) -> FileFormatError:
        return FileFormatError(
            f"Line {self.lines[i]} has {counted(len(self.rows[i]), 'cell')} where the "
            f"table has {self.width}: {quoted(self.rows[i])}. Give every line a cell "
            "for each column, even if empty, and check the --separator. "
            f"{_CHOOSE_LINES}"
        )


def _spans(lines: IntArray) -> str:
    """Word line numbers as ``"lines 1-3 and 90"``."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    spans = (f"{run[0]}" + (f"-{run[-1]}" if len(run) > 1 else "") for run in runs)
    return f"line{'s' if len(lines) > 1 else ''} {listed(spans, len(runs))}"
