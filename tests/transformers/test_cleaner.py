import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import sigmahat as sh
from sigmahat.exceptions import ParameterError
from tests.data import gaussian, with_gaps


def factors(n, p, seed=0):
    return (
        gaussian(n, 2, seed + 1) @ gaussian(2, p, 99) + 0.3 * gaussian(n, p, seed) + 20
    )


def spoilt():
    X = factors(400, 8)
    X[3, 0], X[5, 1], X[[7, 8, 9], 2], X[11, 3] = np.nan, X[5, 1] * 1000, -999, 57
    X[13] += 100 * gaussian(1, 8)[0]
    return X


def mixed():
    X = factors(200, 5)
    return pd.DataFrame(
        {
            "single": X[:, 0].astype(np.float32),
            "count": (10 * X[:, 1]).astype(np.int16),
            "nullable": pd.array((10 * X[:, 2]).round(), "Int64"),
            "flag": pd.array(X[:, 3] > 20, "boolean"),
            "huge": 2**62 + 2**30 * (1000 * X[:, 4]).astype(np.int64) + 1,
        },
        index=pd.date_range("2020", periods=200, name="day"),
    )


def test_changes_lists_each_cell_with_its_reason_and_the_rest_keep_their_bits():
    X = spoilt()
    cleaner = sh.Cleaner().fit(X)
    cleaned, changes = cleaner.transform(X), cleaner.changes(X)
    at = changes["row"].to_numpy(), changes["column"].to_numpy()
    expected = ["empty", "unit", *["code"] * 3, "outlying cell", *["outlying row"] * 8]
    assert changes["reason"].to_list()[:14] == expected
    assert len(changes) <= 14 + 0.001 * X.size
    assert_array_equal(np.nonzero(cleaned != X), at)
    assert_array_equal(changes["old"], X[at])
    assert_array_equal(changes["new"], cleaned[at])
    misses = np.abs(cleaned - factors(400, 8))[at][:14]
    assert (misses < 3.5 * changes["standard_error"].to_numpy()[:14]).all()
    assert changes["standard_error"][:6].max() < 0.6
    assert np.flatnonzero(~cleaner.support_).tolist() == [13]


def test_errors_may_be_emptied_or_kept_and_never_sway_a_fill():
    X = spoilt()
    X[5, 0] = np.nan
    replaced = sh.Cleaner().fit(X)
    wrong, expected = replaced.cells_, replaced.transform(X)
    emptied, kept = (sh.Cleaner(e).fit_transform(X) for e in ("empty", "keep"))
    assert_array_equal(emptied, np.where(wrong, np.nan, expected))
    assert_array_equal(kept, np.where(wrong, X, expected))
    assert abs(kept[5, 0] - factors(400, 8)[5, 0]) < 1.5
    with pytest.raises(ParameterError, match="Did you mean 'replace'"):
        sh.Cleaner("replce").fit(X)


@pytest.mark.parametrize("shape", [(30, 3), (200, 10), (2000, 20), (50, 300)])
def test_a_clean_normal_table_is_left_alone(shape):
    tables = [factors(*shape, seed) for seed in range(0, 20, 2)[: 1 + 5000 // shape[0]]]
    assert np.mean([sh.Cleaner().fit(X).cells_ for X in tables[:6]]) <= 0.001


@pytest.mark.parametrize("shape", [(300, 8), (60, 200)])
def test_new_rows_are_filled_and_mended_by_a_loaded_model(shape, tmp_path):
    known = factors(*shape)
    sh.save(sh.Cleaner().fit(known), tmp_path / "model")
    truth = factors(40, shape[1], seed=7)
    X = with_gaps(truth)
    X[4, 2] = -999
    in_range = truth.clip(known.min(axis=0), known.max(axis=0))
    expected = np.where(truth == X, truth, in_range)
    assert_allclose(sh.load(tmp_path / "model").transform(X), expected, atol=1.5)


def test_fills_stay_in_range():
    X = factors(300, 4)
    cleaner = sh.Cleaner("keep").fit(X)
    rows = np.array(
        [X.mean(axis=0) + k * (X[0] - X.mean(axis=0)) for k in range(-9, 9)]
    )
    rows[:, 0] = np.nan
    filled = cleaner.transform(rows)[:, 0]
    assert X[:, 0].min() <= filled.min() < filled.max() <= X[:, 0].max()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_keeps_its_types_labels_and_bits(library):
    X = mixed()
    X.iloc[0, 0], X.iloc[1, 1], X.iloc[2, 2], X.iloc[3, 3] = np.nan, 30000, None, None
    X.iloc[4, 4] = 1
    if library == "polars":
        X = pl.DataFrame(
            {name: X[name].to_numpy(object, na_value=None).tolist() for name in X}
        )
        X = X.cast({"single": pl.Float32, "count": pl.Int16})
    cleaned = sh.Cleaner().fit_transform(X)
    assert type(cleaned) is type(X)
    assert list(cleaned.dtypes) == list(X.dtypes)
    assert cleaned[5:].equals(X[5:])
    truth = mixed()
    for row, name in enumerate(["single", "count", "nullable"]):
        assert_allclose(list(cleaned[name])[row], truth[name].iloc[row], rtol=0.1)
    assert list(cleaned["flag"])[3] in (True, False)
    emptied = sh.Cleaner("empty").fit_transform(X)
    assert pd.isna(list(emptied["count"])[1])
    assert list(emptied["huge"])[5:] == list(X["huge"])[5:]


def test_kinds_are_kept_on_request():
    X = factors(300, 4)
    X[:, 0], X[:, 1] = X[:, 0].round(), np.where(X[:, 1] > 20, 2.5, -1.25)
    X = with_gaps(X)
    loose, kept = (sh.Cleaner(keep_kinds=k).fit_transform(X) for k in (False, True))
    assert_array_equal(kept[:, 0], loose[:, 0].round())
    assert set(kept[:, 1]) == {2.5, -1.25} != set(loose[:, 1])
    assert_array_equal(kept[:, 2:], loose[:, 2:])


def test_draws_restore_the_variance_that_one_fill_loses():
    X = gaussian(3000, 2)
    X[::2, 0] = np.nan
    cleaner = sh.Cleaner().fit(X)
    first, second = cleaner.draws(X, 2)
    assert cleaner.transform(X)[:, 0].var() < 0.6
    assert first[:, 0].var() == pytest.approx(1, abs=0.12)
    assert_array_equal(first != second, np.isnan(X))
    assert_array_equal(cleaner.draws(X, 1)[0], first)


def test_constant_and_sparse_columns_and_empty_rows_are_filled():
    X = with_gaps(np.column_stack([factors(100, 4), np.full(100, 0.1)]))
    X[7], X[3:, 3] = np.nan, np.nan
    cleaned = sh.Cleaner().fit_transform(X)
    assert np.isfinite(cleaned).all()
    assert (cleaned[:, 4] == 0.1).all()


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_it_works_in_a_pipeline(frame, output):
    X = factors(200, 5)
    holed = frame(with_gaps(X[:, 1:]))
    pipeline = make_pipeline(sh.Cleaner(), Ridge()).set_output(transform=output)
    assert pipeline.fit(holed, X[:, 0]).score(holed, X[:, 0]) > 0.5
    assert_array_equal(pipeline[0].transform(holed), sh.Cleaner().fit_transform(holed))


def test_scikit_learns_checks_pass():
    check_estimator(sh.Cleaner(), on_skip=None)


@pytest.mark.parametrize("p", [1, 5])
def test_a_table_too_short_or_flat_for_errors_is_still_filled(p):
    X = np.full((4, p), 3.0)
    X[0, 0] = np.nan
    cleaner = sh.Cleaner().fit(X)
    assert_array_equal(cleaner.transform(X), 3.0)
    assert "Did not look for errors" in " ".join(cleaner.notes_)


@pytest.mark.parametrize("errors", ["replace", "keep"])
def test_a_long_table_is_cleaned_to_the_same_bits_by_any_route_and_threads(errors):
    X = gaussian(70_000, 8) + gaussian(70_000, 1, 1)
    X[:, 0], X[:, 1], X[:-1, 2] = np.exp(X[:, 0]), X[:, 1].round(), X[:-1, 2].round()
    X = with_gaps(X)
    X[-1, 2], X[60_000, 3] = 0.5, 1e4
    one, two = (sh.Cleaner(errors, keep_kinds=True, n_jobs=n) for n in (1, 2))
    cleaned, changes = two.fit_transform(X), one.fit(X).changes(X)
    assert_array_equal(cleaned, one.transform(X))
    assert two.cells_[60_000, 3]
    assert (cleaned[:, 1] % 1 == 0).all()
    assert (cleaned[:-1, 2] % 1 != 0).any()
    X[changes["row"], changes["column"]] = changes["new"]
    assert_array_equal(cleaned, X)
