"""Maps of the cells that account for flagged rows: by column, and through time."""

import numpy as np

from sigmahat._data.labels import Labels
from sigmahat._display.axes import row_ticks
from sigmahat._display.names import abbreviated
from sigmahat._support.types import IntArray
from sigmahat.outliers.flags import Flags
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.subject import Subject

_MOST_LINES, _LINE_HEIGHT, _NAME_ROOM = 20, 18, 14
_MOST_BINS = 500


def column_axis(subject: Subject) -> Axis:
    p = subject.values.shape[1]
    ticks = row_ticks(Labels(subject.labels.columns), p, None)
    return Axis("Columns, in the table's order", -0.5, p - 0.5, ticks)


def map_of_rows(subject: Subject, flags: Flags, rows: IntArray) -> Chart:
    """Mark the reasons for the first of these flagged rows, along the columns."""
    rows = rows[:_MOST_LINES]
    cells = flags.telling(rows)[0]
    title = "Where the furthest rows are off"
    caption = "The columns that are given as the reasons for each row."
    chart = _map(title, caption, column_axis(subject), subject.labels.row_names(rows))
    _mark(chart, cells.rows, cells.columns, cells.values > cells.expected)
    return chart


def map_of_columns(subject: Subject, flags: Flags, columns: list[int]) -> list[Chart]:
    """Mark the suspect cells of the first of these columns, along the rows."""
    columns = [j for j in columns if subject.suspect_cells[j]][:_MOST_LINES]
    lines = np.full(subject.values.shape[1], -1)
    lines[columns] = range(len(columns))
    cells = flags.cells[lines[flags.cells.columns] >= 0]
    if not len(cells):
        return []
    title = "When those columns are off"
    caption = "The suspect values of those columns, in all the rows."
    chart = _map(title, caption, subject.row_axis, subject.labels.column_names(columns))
    _mark(chart, lines[cells.columns], cells.rows, cells.values > cells.expected)
    return [chart]


def _map(title: str, caption: str, x: Axis, labels: list[object]) -> Chart:
    y = Axis.of_names(abbreviated(labels, _NAME_ROOM))
    return Chart(title, caption, x, y, _LINE_HEIGHT * len(labels))


def _mark(chart: Chart, lines: IntArray, places: IntArray, above: np.ndarray) -> None:
    """Draw marks above or below each line, with neighbours joined into one."""
    step = 1 + int(chart.x.high) // _MOST_BINS
    expected = "what the rest of the row suggests"
    for chosen, rise, look, name in [
        (above, -0.42, "red", f"Above {expected}"),
        (~above, 0.42, "blue", f"Below {'it' if above.any() else expected}"),
    ]:
        marked = np.zeros((len(chart.y.ticks), _MOST_BINS + 3), np.int8)
        marked[lines[chosen], 1 + places[chosen] // step] = 1
        owners, edges = np.nonzero(np.diff(marked))
        heights = owners.reshape(-1, 2) + np.array([0, rise])
        chart.boxes((step * edges - 0.5).clip(max=chart.x.high), heights, look, name)
