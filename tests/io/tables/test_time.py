"""Rows are ordered by instant, matched by local date, and never moved on a guess."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sigmahat as sh
from sigmahat.exceptions import DataWarning, FileFormatError
from tests.data import gaussian
from tests.files import FAULTS, read, said, saved_as


def counting(labels, name="date"):
    """Return a file whose column x gives each row's place."""
    rows = (f"{label},{i + 1}.5\n" for i, label in enumerate(labels))
    return f"{name},x\n{''.join(rows)}"


def places(table):
    return (table.values[:, 0] - 1.5).tolist()


def test_months_that_start_at_local_midnight_meet_their_factors():
    returns = sh.read_table(FAULTS / "berlin_returns.csv")
    market = sh.read_table(FAULTS / "berlin_factors.csv").aligned_with(returns)
    betas = np.polyfit(market.values[:, 0], returns.values, 1)[0]
    assert_allclose(betas, 1, atol=0.2)


@pytest.mark.parametrize("form", ["to_csv", "to_parquet", "to_feather"])
@pytest.mark.parametrize("start", ["00:00 Asia/Tokyo", "20:00 America/New_York"])
def test_days_are_matched_by_the_local_date(form, start):
    clock, zone = start.split()
    days = pd.date_range(f"2024-03-05 {clock}", periods=9, tz=zone, name="date")
    zoned = read(saved_as(pd.DataFrame({"x": np.arange(9) + 1.5}, days), form))
    plain = read(counting(days.strftime("%Y%m%d")))
    assert places(plain.aligned_with(zoned)) == list(range(9))
    assert zoned.labels.rows[0].startswith(f"2024-03-05 {clock}")


def test_hours_are_ordered_and_matched_by_instant_when_the_clock_goes_back():
    hours = pd.date_range("2023-10-29", periods=6, freq="30min", tz="UTC")
    mixed = [3, 0, 5, 2, 1, 4]
    berlin = read(counting(hours.tz_convert("Europe/Berlin")[mixed]))
    assert_array_equal(places(berlin), np.argsort(mixed))
    utc = read(counting(hours.strftime("%Y-%m-%dT%H:%M:%SZ")))
    assert places(utc.aligned_with(berlin)) == list(range(6))


MONTHS = pd.date_range("2019-08-01", periods=30, freq="MS")
DAYS = pd.bdate_range("2024-01-22", periods=30)
IN_ORDER = {
    "year.month": [f"{month:%Y.%m}".rstrip("0") for month in MONTHS],
    "year.month, unpadded": [f"{month.year}.{month.month}" for month in MONTHS],
    "decimal years": [f"{2020 + k / 10:.1f}" for k in range(30)],
    "the year first, in two digits": DAYS.strftime("%y-%m-%d"),
    "across 1969": [f"12/31/{year % 100:02}" for year in range(1955, 2005)],
}


@pytest.mark.parametrize("labels", IN_ORDER.values(), ids=IN_ORDER)
def test_the_order_of_the_file_settles_a_doubtful_spelling(labels):
    forwards = list(range(len(labels)))
    assert places(read(counting(labels))) == forwards
    assert places(read(counting(labels[::-1]))) == forwards[::-1]
    assert read(counting(labels), prices=True).labels.rows == list(labels[1:])


MISREADABLE = {
    "weeks": [f"{2020 + k // 52}.{k % 52 + 1}" for k in range(60)],
    "day first, unbroken": DAYS.strftime("%d%m%Y"),
    "months alone": [10, 11, 12, 1, 2],
    "a clock set back": [f"2023-10-29 02:{m}" for m in ["00", "30", "00", "30"]],
    "no am or pm": [f"2024-01-02 {hour % 12 + 1:02}:00" for hour in range(20)],
}


@pytest.mark.parametrize("labels", MISREADABLE.values(), ids=MISREADABLE)
def test_a_reading_that_the_order_contradicts_moves_no_row(labels):
    assert places(read(counting(labels))) == list(range(len(labels)))
    with pytest.raises(FileFormatError, match="order in time is unknown"):
        read(counting(labels), prices=True)


@pytest.mark.parametrize(
    "labels",
    [DAYS.strftime("%d/%m/%Y"), np.arange(1990, 2020), DAYS.as_unit("s").astype(int)],
)
def test_labels_that_cannot_be_misread_are_sorted(labels):
    mixed = np.random.default_rng(0).permutation(30)
    assert_array_equal(places(read(counting(labels[mixed]))), np.argsort(mixed))


@pytest.mark.parametrize(
    ("name", "october"),
    [("year_dot_month.csv", "2021.1"), ("text_months.xlsx", "2020.10")],
)
def test_october_keeps_its_place_and_spelling(name, october):
    table = sh.read_table(FAULTS / name)
    assert_array_equal(table.positions, range(len(table)))
    assert table.labels.rows[-3] == october
    assert str(table.dates[-3]).startswith(f"{october[:4]}-10")


def test_the_serial_days_of_a_spreadsheet_are_dates():
    table = read(counting([45301, 45299.5, 45300]))
    expected = ["2024-01-08T12", "2024-01-09", "2024-01-10"]
    assert_array_equal(table.dates, np.array(expected, "datetime64[h]"))


def test_a_line_of_codes_is_no_month():
    table = sh.read_table(FAULTS / "line_of_codes.csv")
    assert_array_equal(table.dates, pd.date_range("2015", periods=30, freq="MS"))
    assert "Skipped line 2, with no date, starting 'Transform:'" in said(table)


@pytest.mark.parametrize("labels", [DAYS.date, MONTHS.strftime("%Y%m")])
@pytest.mark.parametrize("line", ["Std,1,2", "2024 average,5%,x", ",1,2"])
@pytest.mark.parametrize("place", [1, 15, 31])
def test_an_undated_line_is_skipped_wherever_it_stands(labels, line, place):
    X = gaussian(30, 2)
    lines = pd.DataFrame(X, labels, ["a", "b"]).to_csv(index_label="Date").split()
    lines.insert(place, line)
    table = read("\n".join(lines))
    assert_array_equal(table.values, X)
    assert f"Skipped line {place + 1}" in said(table)


@pytest.mark.parametrize(
    "labels",
    [
        [f"{month} 2020" for month in ["Jan", "Feb", "Mrz", "Apr"]],
        [f"01-{month}-2020" for month in ["ene", "feb", "mar", "abr", "may", "jun"]],
        ["pre", 1, 2, 3, 4, 5],
    ],
)
def test_labels_that_we_cannot_read_as_dates_lose_no_row(labels):
    assert places(read(counting(labels, "period"))) == list(range(len(labels)))


def test_a_date_given_once_for_several_lines_loses_none():
    labels = [day if k % 2 else "" for k, day in enumerate(DAYS.date, 1)]
    assert places(read(counting(labels), index="date")) == list(range(30))


def test_prices_are_known_though_most_assets_left_long_ago():
    prices = 50 * np.exp(0.01 * gaussian(5000, 5).cumsum(axis=0))
    prices[2500:, 2:] = np.nan
    with pytest.warns(DataWarning, match="taken as prices"):
        table = read(pd.DataFrame(prices).add_prefix("x").to_csv(), prices="auto")
    assert_allclose(table.values[0], prices[1] / prices[0] - 1)


def test_a_mostly_empty_table_is_taken_for_prices_only_if_it_wanders():
    noise, empty = gaussian(3000, 6), np.random.default_rng(1).random((3000, 6)) < 0.9
    for values, are_prices in [(noise, False), (0.1 * noise.cumsum(axis=0), True)]:
        frame = pd.DataFrame(np.where(empty, np.nan, 100 + values)).add_prefix("x")
        assert ("look like prices" in said(read(frame.to_csv()))) is are_prices
