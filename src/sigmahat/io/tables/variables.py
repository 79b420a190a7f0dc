"""Which of a sheet's cells become the variables, as asked for or inferred."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import polars as pl

from sigmahat._support.notes import Note
from sigmahat.exceptions import NotNumericError, ParameterError
from sigmahat.io.tables import arrange
from sigmahat.io.tables.arrange import Upright, locate
from sigmahat.io.tables.keys import Key, counting_columns, find_keys, without_undated
from sigmahat.io.tables.long import Layout, find_layout, widen
from sigmahat.io.tables.numbers import read_numbers
from sigmahat.io.tables.options import Format
from sigmahat.io.tables.sheet import Sheet, quoted, set_aside


def _split(names: list[str]) -> list[str]:
    return [*names, *",".join(names).split(",")] if names else []


@dataclass(frozen=True)
class Choice:
    """The columns that the user asked for."""

    index: str | bool | None
    columns: list[str] | None
    exclude: list[str]

    def among(self, names: list[str]) -> list[int]:
        unwanted = set(locate(self.exclude, names))
        wanted = locate(names if self.columns is None else self.columns, names)
        return [j for j in wanted if j not in unwanted]

    def layout(
        self, sheet: Sheet, names: list[str], long: tuple[str, str, str] | None
    ) -> Layout | None:
        """Return the layout of a long table, unless the choice implies a wide one."""
        if long:
            if len(given := locate(long, names)) != 3:
                raise ParameterError(
                    "long takes three columns: rows, names and values."
                )
            return Layout(Key.at(sheet, given[0]), *given[1:])
        if self.index is not None or set(names) & set(_split(self.columns or [])):
            return None
        unwanted = set(_split(self.exclude))
        return find_layout(sheet, [j for j, n in enumerate(names) if n not in unwanted])

    def keys(self, sheet: Sheet, names: list[str]) -> tuple[Key | None, list[int]]:
        """Return the row labels, and the ID columns among those not asked for."""
        if self.index is False:
            return None, []
        spoken_for = set(locate([*(self.columns or []), *self.exclude], names))
        free = [j for j in range(len(names)) if j not in spoken_for]
        key, ids = find_keys(sheet, free)
        if isinstance(self.index, str):
            key = Key.at(sheet, locate([self.index], names)[0])
        return key, ids


def labelled(
    sheet: Sheet, names: list[str], form: Format, choice: Choice
) -> tuple[Upright, Sheet]:
    """Return a sheet's row labels and numbers, and the sheet less undated lines."""
    key, ids = choice.keys(sheet, names)
    if key:
        sheet, key = without_undated(sheet, key)
    chosen = [j for j in choice.among(names) if not (key and j in key.columns)]
    read = [j for j in chosen if j not in ids] if ids else chosen
    numbers = read_numbers(sheet, read, form)
    text = [names[j] for j in compress(read, numbers.is_text)]
    if text and choice.columns:
        raise _not_numeric(text)
    kept = ~numbers.is_text
    if choice.columns is None and choice.index is not False and kept.sum() > 1:
        for k in counting_columns(numbers.values):
            kept[k] = False
            if key:
                ids.append(read[k])
            else:
                key = Key.at(sheet, read[k])
    aside = {"ID": [names[j] for j in chosen if j in ids], "text": text}
    notes = [*sheet.notes, *numbers.notes]
    notes += _about_labels(sheet, key, text) if key else []
    notes += [set_aside(kind, some) for kind, some in aside.items() if some]
    values = numbers.values if kept.all() else numbers.values[:, kept]
    variables = [names[j] for j in compress(read, kept)]
    return Upright(values, variables, key.labels if key else None, notes), sheet


def turned(
    sheet: Sheet, names: list[str], form: Format, choice: Choice, layout: Layout | None
) -> tuple[Upright, Sheet]:
    """Return a long or sideways table upright, and as the sheet that it would be."""
    if layout:
        sheet, row = without_undated(sheet, layout.row)
        numbers = read_numbers(sheet, [layout.value], form)
        if numbers.is_text[0]:
            raise _not_numeric([sheet.name(layout.value)])
        table = widen(sheet, layout._replace(row=row), numbers.values[:, 0])
        table = replace(table, notes=[*sheet.notes, *numbers.notes, *table.notes])
        spent = set(names) - set(table.names)
        choice = replace(choice, exclude=[n for n in choice.exclude if n not in spent])
    else:
        table = labelled(sheet, names, form, Choice(choice.index, None, []))[0]
        table = arrange.transposed(table, any(sheet.names))
    columns = pl.from_numpy(table.values, orient="row").get_columns()
    names = list(table.names)
    if table.rows is not None:
        columns.insert(0, table.rows)
        names.insert(0, "" if table.rows.name in names else table.rows.name)
    chosen = choice.among(table.names)
    kept = [table.names[j] for j in chosen]
    table = replace(table, values=table.values[:, chosen], names=kept)
    return table, Sheet(columns, names)


def _about_labels(sheet: Sheet, key: Key, text: list[str]) -> Iterator[Note]:
    given = [sheet.names[j] for j in key.columns]
    by = quoted(given) if all(given) else sheet.name(key.columns[0])
    yield Note("labels", f"Rows are labelled by {by}.")
    if text and 2 * key.labels.n_unique() <= len(key.labels):
        yield Note(
            "warning",
            f"The row labels repeat. If {quoted(text[:1])} names the variables of a "
            "long table, pass `long=(ROW, NAME, VALUE)`.",
        )


def _not_numeric(names: list[str]) -> NotNumericError:
    return NotNumericError(f"There is text in {quoted(names)}. Choose numeric columns.")
