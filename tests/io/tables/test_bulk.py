"""A large file is read by polars, and gives what reading by lines would."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sigmahat as sh
from sigmahat.io.tables import delimited
from tests.data import gaussian, with_gaps
from tests.files import read, said

pytestmark = pytest.mark.filterwarnings("ignore::sigmahat.exceptions.DataWarning")


@pytest.mark.parametrize("footer", ["", "\n", "\nSource: a bank\n"])
@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"])
def test_a_large_file_is_not_read_line_by_line(monkeypatch, separator, decimal, footer):
    X, split, sizes = with_gaps(gaussian(3000, 8)), delimited._split, []
    monkeypatch.setattr(
        delimited, "_split", lambda text, *a: sizes.append(len(text)) or split(text, *a)
    )
    rows = pd.DataFrame(X).to_csv(na_rep="NA", sep=separator, decimal=decimal)
    table = read(f"\ufeffTitle\n{rows}{footer}")
    assert_array_equal(table.values, X)
    assert ("Skipped lines 1 and 3004" in said(table)) == ("Source" in footer)
    assert max(sizes) < len(rows) / 5


@pytest.mark.parametrize("mark", ["?", ".", "NA"])
def test_one_mark_for_empty_does_not_slow_a_large_file(monkeypatch, mark):
    X = gaussian(3000, 8)
    X[1500, 3] = np.nan
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", "0.003")  # too little to read by lines
    table = read(pd.DataFrame(X).add_prefix("x").to_csv(na_rep=mark))
    assert_array_equal(table.values, X)
    assert (f"Read {mark!r} as empty, in 1 cell" in said(table)) == (mark != "NA")


def outcome(text, **options):
    try:
        table = read(text, **options)
    except sh.SigmahatError as error:
        return str(error)
    return (
        table.to_frame().write_csv(),
        table.labels.columns,
        table.labels.rows,
        table.notes,
    )


LATE_LINES = ["", ",,", "x", "x,,", "2030-01-01,1", "2030-01-01,1,2,3", "Total,1,2"]
LATE_LINES += ["2030-01-01,x,2", "2030-01-01,,", "2030-01-01, 1 ,NA", "Rows:,3,"]
LATE_LINES += ['2030-01-01,"1,5",2', "2030-01-01,5%,2", "date,a,b", "# end,1,2"]
LATE_LINES += ["\nNext\ndate,a,b\n2030-01-01,1,2", '2030-01-01,1"5,2', "x,1,2"]
LATE_LINES += ["2030-01-01,1'234,2", "2030-01-01,1·234,2", "2030-01-01,1·5,2"]
LATE_LINES += ["2030-01-01,?,2", "2030-01-01,-,·", "x,?,", "x, , ", "-,-,-", "-----"]


@pytest.mark.parametrize(
    ("place", "dialect"), [(60, ",."), (40, ",."), (60, ";,"), (40, ";,")]
)
@pytest.mark.parametrize("line", LATE_LINES)
def test_reading_in_bulk_equals_reading_by_lines(line, place, dialect, monkeypatch):
    days = pd.date_range("2020-01-01", periods=60, name="date")
    header, *rows = pd.DataFrame(gaussian(60, 2), days, ["a", "b"]).to_csv().split()
    rows.insert(place, line)
    text = "\n".join([header, *rows, ""]).translate(str.maketrans(",.·", f"{dialect}."))
    by_lines = outcome(text)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1)
    assert outcome(text) == by_lines


def test_the_ticker_na_is_text_in_a_large_file():
    X = with_gaps(gaussian(2000, 3))
    wide = pd.DataFrame(X, pd.date_range("2000", periods=2000), ["A", "NA", "null"])
    text = wide.stack().to_csv(na_rep="NA", index_label=["date", "ticker"])
    table = read(text)
    assert len(text) > 100_000
    assert table.labels.columns == ["A", "NA", "null"]
    assert_array_equal(table.values, wide.dropna(how="all"))


N = 40
ROWS = np.arange(N)
COLUMNS = {
    "date": pd.date_range("2020", periods=N).strftime("%Y-%m-%d"),
    "day": 20200101 + ROWS // 4,
    "month": [f"{2000 + k // 12}.{k % 12 + 1:02}" for k in ROWS],
    "ticker": np.tile(["NA", "null", "INF", "007"], N // 4),
    "code": np.tile(["007", "010", "1.50", "1e3"], N // 4),
    "firm_id": [f"{10**18 + k}" for k in ROWS],
    "run": [f"{k:04}" for k in ROWS],
    "one": ["1.0"] * N,
    "none": ["NA"] * N,
    "x": gaussian(N, 1)[:, 0].round(3),
    "y": with_gaps(gaussian(N, 1, seed=1))[:, 0].round(3),
}
STRAYS = ["NA", "", "null", "n/a", "-", "nan", " 7 ", "007", "x", "1e5", "+5", "#N/A"]
STRAYS += ["?", ".", " ", "None", "#DIV/0!"]


@st.composite
def files_and_options(draw):
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4))
    names = draw(st.permutations(sorted({*names, "x"})))
    frame = pd.DataFrame({name: COLUMNS[name] for name in names}).astype(object)
    cell = (
        st.integers(0, N - 1),
        st.integers(0, len(names) - 1),
        st.sampled_from(STRAYS),
    )
    for i, j, text in draw(st.lists(st.tuples(*cell), max_size=3)):
        frame.iloc[i, j] = text
    text = frame.to_csv(index=False, na_rep="NA", sep=draw(st.sampled_from(",;\t")))
    option = st.sampled_from(["index", "exclude", "columns"])
    return text, draw(st.dictionaries(option, st.sampled_from(names), max_size=1))


@given(files_and_options())
def test_both_readers_give_the_same_table(case):
    text, options = case
    by_lines = outcome(text, **options)
    with mock.patch.object(delimited, "_SAMPLE_BYTES", 1):
        assert outcome(text, **options) == by_lines
