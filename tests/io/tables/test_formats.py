"""Parquet, Arrow and workbooks are read by what they say of their cells."""

import datetime
import decimal
import io
import struct
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

import sigmahat as sh
from sigmahat.exceptions import FileFormatError, TooLargeError
from tests.data import gaussian
from tests.files import FAULTS, read, said, saved_as

X = gaussian(6, 2)


@pytest.mark.parametrize("name", ["named_index.parquet", "period_index.parquet"])
def test_an_index_is_no_variable(name):
    table, frame = sh.read_table(FAULTS / name), pd.read_parquet(FAULTS / name)
    assert_array_equal(table.values, frame)
    assert table.labels.rows == list(frame.index.astype(str))


INDEXES = [
    pd.Index([2.5, 1.5, 7.25, 3.5, 4.5, 0.5], name="depth"),
    pd.Index([5, 3, 9, 1, 7, 2]),
    pd.RangeIndex(1990, 2002, 2, name="vintage"),
    pd.CategoricalIndex(list("abcabc"), name="plot"),
    pd.MultiIndex.from_product([[1, 5], [2, 7, 9]], names=["block", "row"]),
    *(
        pd.period_range("2020", periods=6, freq=f)
        for f in ["Y", "Q", "D", "W-FRI", "h"]
    ),
]


@pytest.mark.parametrize("form", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_any_index_of_pandas_labels_the_rows(index, form):
    table = read(saved_as(pd.DataFrame(X, index, ["a", "b"]), form))
    assert_array_equal(table.values, X)
    first = index[0] if isinstance(index[0], tuple) else [index[0]]
    expected = " ".join(map(str, first)).split("/")[-1]
    assert table.labels.rows[0].replace("T", " ") == expected


NO_NUMBERS = [
    pa.array([[1, 2]] * 6),
    pa.array([{"x": k} for k in range(6)]),
    pa.array([[("k", 1)]] * 6, pa.map_(pa.string(), pa.int8())),
    pa.array([bytes([255, k]) for k in range(6)]),
    pa.array([bytes([k] * 16) for k in range(6)], pa.uuid()),
    pa.array([datetime.timedelta(k) for k in range(6)]),
    pa.array([datetime.time(k) for k in range(6)]),
    pa.array(pd.Series(pd.interval_range(0, 6))),
    pa.nulls(6),
]


@pytest.mark.parametrize("name", ["odd", "", "date", "id"])
@pytest.mark.parametrize("odd", NO_NUMBERS, ids=lambda odd: str(odd.type)[:12])
def test_no_type_of_column_stops_the_reading(odd, name):
    stream = io.BytesIO()
    pq.write_table(pa.table({name: odd, "a": X[:, 0], "b": X[:, 1]}), stream)
    table = read(stream.getvalue())
    assert_array_equal(table.values, X)
    assert len(table.to_frame().write_csv().splitlines()) == 7


def test_every_type_of_number_is_a_variable():
    values = [3, 1, 4, 1, 5]
    kinds = [pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(9, 2)]
    frame = pl.DataFrame({str(kind): pl.Series(values).cast(kind) for kind in kinds})
    assert_array_equal(read(saved_as(frame, "write_ipc")).values.T, [values] * 4)
    exact = pd.DataFrame({"a": list(map(decimal.Decimal, values))})
    assert_array_equal(read(saved_as(exact, "to_parquet")).values[:, 0], values)


def test_a_folder_of_partitions_is_one_table(tmp_path):
    days = pd.date_range("2023-12-29", periods=6, name="date")
    wide = pd.DataFrame(X, days, ["NA", "a/b"])
    wide.assign(year=days.year).to_parquet(tmp_path / "wide", partition_cols=["year"])
    (tmp_path / "wide" / "_SUCCESS").touch()
    long = wide.reset_index().melt("date", var_name="ticker")
    long.to_parquet(tmp_path / "long", partition_cols=["ticker"])
    for name in "wide", "long":
        table = sh.read_table(tmp_path / name)
        assert_array_equal(table.values, X)
        assert table.labels.columns == ["NA", "a/b"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileFormatError, match="no Parquet files"):
        sh.read_table(tmp_path / "empty")


def test_the_tenth_file_of_a_folder_comes_after_the_ninth(tmp_path):
    for k in range(12):  # as Dask names them
        part = pd.DataFrame({"x": [k + 0.5]})
        part.to_parquet(tmp_path / f"part.{k}.parquet", index=False)
    part.to_parquet(tmp_path / "part.11.parquet.bak", index=False)
    assert (sh.read_table(tmp_path).values[:, 0] - 0.5).tolist() == list(range(12))


def workbook(rows, hidden=(), **cells):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "d/m/yy"}) as book:
        for name, content in [("Data", rows), ("Old", hidden)]:
            sheet = book.add_worksheet(name)
            for i, row in enumerate(content):
                sheet.write_row(i, 0, row)
        sheet.hide()
        for place, text in cells.items():
            book.worksheets()[0].write(place, text)
    return stream.getvalue()


def test_the_decimal_mark_applies_to_text_cells_alone():
    rows = [
        ["a", "b", "c"],
        ["1.578", 1.578, 1.578],
        ["950", 2, "2.001"],
        ["2,5", 3, 4],
    ]
    expected = [[1578, 1.578, 1.578], [950, 2, 2001], [2.5, 3, 4]]
    assert_array_equal(read(workbook(rows), decimal=",").values, expected)
    rows = [["a", "b"], ["1,5", 1.578], ["2,25", 2]]
    assert_array_equal(read(workbook(rows)).values, [[1.5, 1.578], [2.25, 2]])


def test_a_hidden_sheet_is_read_only_by_name():
    data = workbook([["a", "b"], *X[:3].round(3)], hidden=[["c", "d"], *X])
    assert read(data).labels.columns == ["a", "b"]
    assert read(data, sheet="Old").labels.columns == ["c", "d"]


def test_a_cell_of_a_date_and_one_of_a_time_label_a_row():
    day = datetime.date(2024, 1, 2)
    rows = [[day, datetime.time(k), *x] for k, x in enumerate(X)]
    table = read(workbook([["Date", "Time", "a", "b"], *rows]))
    assert table.labels.rows[1] == "2024-01-02 01:00:00"


def test_a_far_off_note_is_refused_before_the_sheet_is_loaded():
    with pytest.raises(TooLargeError, match="row 1,048,576 and column 16,384"):
        sh.read_table(FAULTS / "note_in_last_cell.xlsx")


def test_a_binary_workbook_is_measured_too():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        extent = b"\x94\x01\x10" + struct.pack("<4I", 0, 99_999, 0, 9_999)
        archive.writestr("xl/worksheets/sheet1.bin", extent)
    with pytest.raises(TooLargeError, match="row 100,000 and column 10,000"):
        read(stream.getvalue())


@pytest.mark.parametrize("place", ["A200000", "ZZ3"])
def test_a_note_within_the_limit_is_passed_over(place):
    table = read(workbook([["a", "b"], *X.round(3)], **{place: "note"}))
    assert_array_equal(table.values, X.round(3))
    assert "Skipped" in said(table) or "text column" in said(table)
