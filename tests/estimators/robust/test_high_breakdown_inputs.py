"""The high-breakdown estimators on the tables that break such estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2
from sklearn.base import clone

import sigmahat as sh
from sigmahat.exceptions import (
    EmptyCellsError,
    ParameterError,
    SingularError,
    TooFewRowsError,
    ZeroScaleError,
)
from tests.data import contaminated, gaussian, with_gaps

EQUIVARIANT = [sh.MCD(), sh.MVE(), sh.SEstimator()]
SEARCHING = [*EQUIVARIANT, sh.MCD(starts="deterministic")]
TALL = [*SEARCHING, sh.MVV(n_starts=100), sh.ObafemiOyeyemi(n_starts=100)]
EVERY = [*TALL, sh.MRCD()]


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def mostly_flat():
    X = gaussian(200, 5)
    X[60:, 4] = X[60:, 0] + X[60:, 1]
    return X


@each(SEARCHING)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-30, 0), (1, 1e9)])
def test_an_exact_fit_is_reported_with_its_plane(model, unit, offset):
    X, on_plane = mostly_flat() * unit + offset, np.arange(200) >= 60
    plane = model.fit(X).exact_fit_
    assert_allclose(plane.normals, [[1, 1, 0, 0, -1]], atol=1e-6)
    assert_allclose(X[60:] @ plane.normals[0], plane.offsets[0], atol=1e-6 * unit)
    assert_array_equal(plane.on_plane, on_plane)
    assert_array_equal(model.support_, on_plane)
    assert_allclose(model.covariance_, np.cov(X[60:].T), atol=1e-6 * unit**2)
    inside = sh.Empirical().fit(X[60:, :4]).mahalanobis(X[:, :4])
    assert_allclose(model.mahalanobis(X), np.where(on_plane, inside, np.inf), rtol=1e-5)
    (note,) = model.notes_
    assert "140 of 200 rows" in note
    assert (note.rows.tolist(), note.columns.tolist()) == (list(range(60)), [0, 1, 4])


def test_an_exact_fit_has_no_precision_but_its_marginals_measure_distances():
    X = pd.DataFrame(mostly_flat(), columns=list("abcde"))
    model = pickle.loads(pickle.dumps(sh.MCD().fit(X)))
    assert "columns 'a', 'b' and 'e'" in model.notes_[0]
    with pytest.raises(SingularError, match="'a', 'b' and 'e' are collinear"):
        _ = model.precision_
    rows = np.array([[1.0, 1, 2], [1, 1, 3]])
    flat, full = (
        model.scatter_.marginal(np.array(kept)) for kept in ([0, 1, 4], [0, 2, 4])
    )
    assert np.isinf(flat.squared_distances(rows)).tolist() == [False, True]
    assert_allclose(
        full.squared_distances(rows), (rows * full.solve(rows.T).T).sum(axis=1)
    )


def test_rounding_of_the_centre_moves_no_row_off_the_plane():
    X = (10 * gaussian(200, 3)).round() + 1e13
    X[60:, 2] = X[60:, 0] + X[60:, 1] - 1e13
    model = sh.MCD().fit(X)
    assert_array_equal(np.isfinite(model.mahalanobis(X)), X @ [1, 1, -1] == 1e13)


def test_gross_rows_on_the_plane_stay_out_of_an_exact_fit():
    X = mostly_flat()
    X[-10:] *= 1e6
    model = sh.MCD().fit(X)
    assert model.exact_fit_.on_plane[60:].all()
    assert np.flatnonzero(model.support_).tolist() == list(range(60, 190))


def test_an_exact_fit_may_lose_several_dimensions():
    X = mostly_flat()
    X[:-130, 3], X[-130:, 3] = X[:-130, 3], 2 * X[-130:, 2]
    plane = sh.MCD().fit(X).exact_fit_
    assert plane.normals.shape == (2, 5)
    assert plane.on_plane.sum() == 130


@each(TALL)
def test_collinear_columns_are_named(model):
    X = contaminated()
    X[:, 4] = X[:, 0]
    with pytest.raises(SingularError, match="columns 0 and 4 are collinear"):
        model.fit(X)


@each(EVERY)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.full(200, 0.1), "column 2.*constant"),
        (np.where(np.arange(200) < 70, gaussian(200, 1)[:, 0], 0), "column 2.*65%"),
        (np.arange(200) % 5 == 0, "column 2.*80%"),
    ],
    ids=["constant", "ties", "binary"],
)
def test_a_tied_column_is_named_with_its_share(model, column, message):
    X = contaminated()
    X[:, 2] = column
    with pytest.raises(ZeroScaleError, match=message):
        model.fit(X)


@pytest.mark.parametrize("starts", ["random", "deterministic"])
def test_a_larger_subset_outlasts_ties(starts):
    X = contaminated()
    X[70:, 2] = 0
    model = sh.MCD(0.9, starts).fit(X)
    assert not model.support_[:10].any()
    assert model.covariance_[2, 2] > 0.1


def test_mrcd_scales_a_column_of_few_values_by_its_mad():
    X = gaussian(30, 40)
    X[:, 2] = np.arange(30) % 3
    model = sh.MRCD().fit(X)
    assert model.notes_[0].columns.tolist() == [2]
    assert 0.5 < model.covariance_[2, 2] < 1.5


def test_a_refit_that_would_be_singular_is_skipped_on_record():
    X = gaussian(200, 2)
    X[:100, 1] = 0
    model = sh.MCD().fit(X)
    assert [note.kind for note in model.notes_] == ["not_reweighted"]
    assert_array_equal(model.covariance_, model.raw_covariance_)


@each([model for model in EVERY if not isinstance(model, sh.MVV)])
def test_mixed_units_change_nothing(model):
    X, units = contaminated(), np.array([1e-9, 1, 1, 1, 1e9])
    expected = clone(model).fit(X)
    model.fit(X * units)
    assert_allclose(model.covariance_ / np.outer(units, units), expected.covariance_)
    assert_allclose(model.mahalanobis(X * units), expected.mahalanobis(X))


@each(EVERY)
@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_a_common_unit_or_offset_changes_nothing(model, unit, offset):
    expected = clone(model).fit(contaminated())
    model.fit(contaminated() * unit + offset)
    assert_allclose(model.covariance_ / unit**2, expected.covariance_, atol=1e-6)
    assert_array_equal(model.support_, expected.support_)


@each(EVERY)
@pytest.mark.parametrize("size", [1e3, 1e8, 1e20, 1e130])
def test_gross_values_of_any_size_are_left_out(model, size):
    X = gaussian(200, 5)
    X[:15] = size * gaussian(15, 5, 1)
    X[15:30] = size
    X[30:45, 2] = -size
    model.fit(X)
    assert not model.support_[:45].any()
    assert 0.4 < np.linalg.eigvalsh(model.covariance_)[0] < 1.5


def test_more_gross_rows_than_can_be_left_out_are_not_called_collinear():
    X = gaussian(200, 5)
    X[:40] += 1e12
    with pytest.raises(SingularError, match=r"180 rows.*gross values"):
        sh.MCD(0.9).fit(X)


def test_a_deterministic_start_may_consist_of_equal_rows():
    X = gaussian(12, 6)
    X[:6] = 0
    assert sh.MCD(starts="deterministic").fit(X).exact_fit_.on_plane[:6].all()


@each(EQUIVARIANT)
@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize(("shift", "gross"), [(30, 1), (30, 1e12), (1e5, 1)])
def test_outliers_along_a_thin_direction_are_found(model, n, shift, gross):
    X, k = gaussian(n, 6), 3 * n // 10
    X[:k, 5] += shift
    X[:5] *= gross
    mixing = np.diag([1, 1, 1, 1, 1, 1e-5]) @ np.linalg.qr(gaussian(6, 6, 1))[0]
    expected = clone(model).fit(X)
    model.fit(X @ mixing)
    assert not model.raw_support_[5:k].any()
    assert_allclose(
        model.mahalanobis(X[k:] @ mixing).mean(),
        expected.mahalanobis(X[k:]).mean(),
        rtol=0.1,
    )


@each(TALL)
def test_too_few_rows_names_an_estimator_that_works(model):
    with pytest.raises(TooFewRowsError, match=r"20 rows.*50 columns.*MRCD"):
        model.fit(gaussian(20, 50))


@pytest.mark.parametrize(("n", "notes"), [(60, []), (40, ["few_rows"])])
def test_a_barely_tall_table_fits(n, notes):
    model = sh.MCD().fit(gaussian(n, 30))
    assert_allclose(model.covariance_ @ model.precision_, np.eye(30), atol=1e-8)
    assert [note.kind for note in model.notes_] == notes


@each(EVERY)
def test_one_column(model):
    X = contaminated()[:, :1]
    assert 0.7 < model.fit(X).covariance_.item() < 1.2
    assert (model.mahalanobis(X)[:10] > chi2.ppf(0.975, 1)).all()


def test_the_mcd_of_one_column_is_unbiased_by_its_outliers():
    assert 0.8 < sh.MCD().fit(contaminated()[:, :1]).covariance_.item() < 1


@each(EVERY)
def test_empty_cells_are_refused(model):
    with pytest.raises(EmptyCellsError, match="Auto"):
        model.fit(with_gaps(contaminated()))


@each(EVERY)
def test_default_variances_are_right_at_the_normal(model):
    X = gaussian(20_000, 2)
    assert_allclose(model.fit(X).covariance_.diagonal(), 1, atol=0.04)
    assert 0.02 < (model.mahalanobis(X) > chi2.ppf(0.975, 2)).mean() < 0.03


@each(EVERY)
def test_a_read_only_view_gives_the_same_bits(model):
    view = np.repeat(contaminated(), 2, axis=1)[:, ::2]
    view.flags.writeable = False
    expected = clone(model).fit(contaminated()).covariance_
    assert_array_equal(model.fit(view).covariance_, expected)


def test_a_generator_serves_as_random_state():
    X = gaussian(100, 20)
    model = sh.MCD(random_state=np.random.default_rng(3)).fit(X)
    assert_array_equal(model.covariance_, sh.MCD(random_state=3).fit(X).covariance_)


@pytest.mark.parametrize(
    "model",
    [
        sh.MCD(0.3),
        sh.MCD(starts="determinstic"),
        sh.MVE(n_starts=0),
        sh.SEstimator(0.6),
        sh.SEstimator(efficiency=1),
        sh.MRCD(max_condition=1),
    ],
    ids=repr,
)
def test_bad_arguments_are_refused(model):
    with pytest.raises(ParameterError):
        model.fit(contaminated())


@st.composite
def awkward_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = rng.choice([4, 7, 12, 40, 250, 1100]), rng.integers(1, 7)
    X = rng.standard_normal((n, p))
    for fault in rng.choice(7, rng.integers(1, 4)):
        some = rng.random(n) < rng.choice([0.1, 0.45, 0.55, 0.9])
        if fault == 0:
            X = (X * rng.choice([0.7, 2])).round()
        elif fault == 1:
            X[some] = X[0]
        elif fault == 2:
            X[some, -1] = X[some, 0]
        elif fault == 3:
            X[some] *= 10.0 ** rng.integers(-40, 40)
        elif fault == 4:
            X[some] += 10.0 ** rng.integers(0, 20)
        elif fault == 5:
            X[some, 0] = 0
        else:
            X *= 10.0 ** rng.integers(-20, 20, p)
    return X


@each(EVERY)
@settings(max_examples=40)
@given(X=awkward_tables())
def test_an_awkward_table_gets_an_answer_or_a_named_error(model, X):
    try:
        model.fit(X)
    except sh.SigmahatError:
        return
    assert np.isfinite(model.covariance_).all()
    distances = model.mahalanobis(X)
    assert (distances >= 0).all()
    assert np.isfinite(distances[model.support_]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [300, 1500])
def test_the_weights_of_s_settle_on_nearly_collinear_columns(n):
    X = gaussian(n, 4)
    squeeze = np.eye(4) + 1e5 * np.eye(4)[:, :1]  # every column is mostly the first
    model = sh.SEstimator(efficiency=0.95)
    expected = model.fit(X).mahalanobis(X)
    assert_allclose(
        model.fit(X @ squeeze).mahalanobis(X @ squeeze), expected, rtol=1e-3
    )
