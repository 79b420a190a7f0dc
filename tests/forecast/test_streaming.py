"""However the rows arrive, the forecast is the same, and made from the past alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sigmahat as sh
from sigmahat import exceptions as errors
from tests.data import contaminated, gaussian
from tests.forecast.markets import dirty_market, market

TABLES = {
    "narrow": dirty_market(300, 6),
    "wide": dirty_market(200, 120),
    "steady": gaussian(150, 4),
}
each_table = pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)


def dated(X):
    days = pd.bdate_range("2020-01-01", periods=len(X))
    return pd.DataFrame(X, days, [f"s{j}" for j in range(X.shape[1])])


@each_table
def test_any_split_of_the_rows_gives_the_bits_of_one_fit(X):
    whole, model = sh.Forecast(5).fit(X), sh.Forecast(5)
    for rows in np.split(X, [1, 2, 9, 10, 31, 64, 65, 140, len(X) - 1]):
        assert np.isfinite(model.partial_fit(rows).precision_).all()
    for name in ("covariance_", "location_", "active_"):
        assert_array_equal(getattr(model, name), getattr(whole, name))


@each_table
def test_a_walk_yields_what_a_fit_to_the_earlier_rows_gives(X):
    model = sh.Forecast()
    for row, estimate in list(model.walk(X, [35, 137, len(X)])):
        expected = sh.Forecast().fit(X[:row])
        assert_array_equal(estimate.scatter.to_dense(), expected.covariance_)
        assert_array_equal(estimate.details["active"], expected.active_)
    assert_array_equal(model.splits_, expected.splits_)


def test_a_walk_that_is_left_early_goes_on_from_its_last_stop():
    X, model = dated(TABLES["narrow"]), sh.Forecast()
    walk = model.walk(X, [200, 250])
    next(walk)
    walk.close()
    assert_array_equal(model.covariance_, sh.Forecast().fit(X[:200]).covariance_)
    model.partial_fit(X[200:])
    assert_array_equal(model.covariance_, sh.Forecast().fit(X).covariance_)
    with pytest.raises(errors.ParameterError, match="3 came after 9"):
        list(sh.Forecast().walk(X, [9, 3]))


@each_table
def test_a_saved_model_goes_on_from_where_it_stopped(X, tmp_path):
    X = dated(X)
    model = sh.Forecast().fit(X[:130]).partial_fit(X[130:133])
    sh.save(model, tmp_path / "model")
    loaded = sh.load(tmp_path / "model")
    with pytest.raises(errors.LabelError, match="already taken in"):
        loaded.partial_fit(X[132:])
    expected = sh.Forecast().fit(X).covariance_
    assert_array_equal(loaded.partial_fit(X[133:]).covariance_, expected)


def test_what_is_remembered_does_not_grow_with_the_history():
    X = market(3000, 5)[0]
    short, long = (len(pickle.dumps(sh.Forecast().fit(X[:n]))) for n in (1100, 3000))
    assert long < 1.01 * short


def test_a_column_yet_to_list_changes_nothing_for_the_others():
    X = TABLES["narrow"]
    wider = sh.Forecast().fit(np.column_stack([X, np.full(len(X), np.nan)]))
    assert_allclose(wider.covariance_[:-1, :-1], sh.Forecast().fit(X).covariance_)
    assert not wider.active_[-1]


@each_table
def test_named_columns_may_come_go_and_move(X):
    X = dated(X)
    X.iloc[:100, -1] = X.iloc[100:, 2] = np.nan
    model = sh.Forecast().fit(X.iloc[:100, :-1])
    model.partial_fit(X.iloc[100:, ::-1].drop(columns="s2"))
    expected = sh.Forecast().fit(X).to_frame()
    pd.testing.assert_frame_equal(model.to_frame(), expected)
    assert model.notes_[:2] == [
        f"Added column '{X.columns[-1]}'.",
        "Took column 's2' as empty.",
    ]
    with pytest.raises(errors.LabelError, match="columns differ"):
        model.partial_fit(pd.DataFrame({"other": [0.0]}))


def test_dates_that_go_back_are_refused():
    X = dated(TABLES["steady"])
    for call in (sh.Forecast().fit, sh.Forecast().partial_fit):
        with pytest.raises(errors.LabelError, match="oldest first"):
            call(X[::-1])
    hours = pd.date_range("2024-10-26", periods=150, freq="30min", tz="Europe/Berlin")
    assert sh.Forecast().fit(X.set_axis(hours)).active_.all()


def test_notes_on_earlier_rows_do_not_take_the_labels_of_later_ones():
    X = dated(np.random.default_rng(0).permutation(contaminated()))
    X.iloc[50, 0] = 1e6
    model = sh.Forecast().fit(X[:199]).partial_fit(X[199:])
    assert "steady" in [note.kind for note in model.notes_]
    assert "2020" not in " ".join(model.notes_)


@pytest.mark.parametrize("shape", [(300, 70), (300, 130), (45, 2100)])
def test_threads_change_no_bit(shape):
    X = dirty_market(*shape) * np.linspace(1, 4, shape[0])[:, None]
    one, two = (sh.Forecast(5, n_jobs=n).fit(X) for n in (1, 2))
    assert_array_equal(one.covariance_, two.covariance_)


def test_the_window_moves_alike_past_its_full_length_however_the_rows_arrive():
    X, model = dirty_market(1300, 5), sh.Forecast()
    for rows in np.split(X, [995, 1003, 1010, 1250]):
        model = pickle.loads(pickle.dumps(model.partial_fit(rows)))
    assert_array_equal(model.covariance_, sh.Forecast().fit(X).covariance_)


def test_the_memory_budget_counts_the_window(monkeypatch):
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", "0.01")  # four times the table
    with pytest.raises(errors.SigmahatError, match="Forecast on 300 rows"):
        sh.Forecast().fit(market(300, 1000)[0])
