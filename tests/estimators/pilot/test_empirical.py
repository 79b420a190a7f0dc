import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sigmahat as sh
from sigmahat import exceptions as errors
from tests.data import contaminated, gaussian, ragged_panel, with_gaps


def note(model, kind):
    (found,) = [note for note in model.notes_ if note.kind == kind]
    return found


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3), (50, 4), (20, 50), (30, 1)])
def test_complete_data_give_numpys_covariance(shape, ddof):
    X = gaussian(*shape)
    expected = np.atleast_2d(np.cov(X.T, ddof=ddof))
    assert_allclose(sh.Empirical(ddof).fit(X).covariance_, expected)


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_gaps_give_pandas_correlations_and_variances(ddof, offset):
    table = pd.DataFrame(with_gaps(contaminated()))
    scales = table.std(ddof=ddof)
    model = sh.Empirical(ddof).fit(table + offset)
    assert_allclose(model.covariance_, table.corr() * np.outer(scales, scales), 1e-6)


def test_a_constant_column_has_variance_zero_and_no_inverse():
    X = contaminated()
    X[:, 2] = 0.1
    for table in (X, with_gaps(X)):
        model = sh.Empirical().fit(table)
        assert not model.covariance_[2].any()
        with pytest.raises(errors.ZeroScaleError, match="constant in column 2"):
            model.precision_  # noqa: B018


def test_mixed_units_change_no_distance():
    X, units = contaminated(), np.array([1e-9, 1, 1, 1, 1e9])
    expected = sh.Empirical().fit(X).mahalanobis(X)
    assert_allclose(sh.Empirical().fit(X * units).mahalanobis(X * units), expected)


def test_a_wide_sample_covariance_gives_its_rank():
    with pytest.raises(errors.SingularError, match="rank 19 of 50"):
        sh.Empirical().fit(gaussian(20, 50)).precision_  # noqa: B018


def test_a_pair_that_never_meets_is_named():
    X = gaussian(200, 5)
    X[:100, 0] = X[100:, 1] = np.nan
    model = sh.Empirical().fit(X)
    assert "pair (0, 1)" in note(model, "thin_pairs")
    assert note(model, "thin_pairs").facts["fewest_shared_rows"] == 0


def test_a_ragged_panel_is_filled_and_repaired_on_record():
    X = ragged_panel()
    model = sh.Empirical().fit(X)
    assert len(note(model, "thin_pairs").columns) == 302
    assert_allclose(note(model, "thin_pairs").facts["value"], 0.213715, atol=1e-5)
    assert_allclose(note(model, "repair").facts["floor"], 0.997931, atol=1e-5)
    least = np.linalg.eigvalsh(model.to_frame("correlation").to_numpy())[0]
    assert_allclose(least, 0.519044, atol=1e-5)
    assert_allclose(model.covariance_.diagonal(), np.nanvar(X, axis=0, ddof=1))


def test_a_precomputed_matrix_is_checked():
    with pytest.raises(errors.InputError, match="not symmetric"):
        sh.Precomputed([[1, 0.5], [0.1, 1]], 10).fit()
    with pytest.raises(errors.InputError, match="table has 3 columns"):
        sh.Precomputed(np.eye(2), 10).fit(gaussian(5, 3))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("offset", [0, 3, 1e9, "drift"])
def test_a_tall_table_is_summed_exactly_without_a_copy(offset, order):
    X = np.round(gaussian(30_000, 8) * 1024) / 1024  # so that offsets add exactly
    X[:, 1] += np.repeat([0, 1e6], [200, 29_800]) * (offset == "drift")
    expected = np.cov(X.T)
    table = np.asarray(X if offset == "drift" else X + offset, order=order)
    tracemalloc.start()
    model = sh.Empirical().fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(model.covariance_ / scales, expected / scales, atol=1e-11)
    assert_allclose(model.location_, table.mean(axis=0), atol=1e-9, rtol=1e-12)
    assert peak < table.nbytes / 2


def test_a_tall_table_may_have_a_constant_column_or_one_late_gap():
    X = gaussian(3000, 4)
    X[:, 2] = 0.1
    assert not sh.Empirical().fit(X).covariance_[2].any()
    X[:, 2], X[-1, 0] = gaussian(3000, 1, 1)[:, 0], np.nan
    table = pd.DataFrame(X)
    expected = table.corr() * np.outer(table.std(), table.std())
    assert_allclose(sh.Empirical().fit(X).covariance_, expected)


def test_a_long_ragged_table_gives_pandas_figures_across_its_blocks():
    X = with_gaps(gaussian(30_000, 4) + gaussian(30_000, 1, 1))
    X[:20_000, 0], X[9000:, 1], X[:, 3] = np.nan, np.nan, X[:, 3] + np.arange(30_000)
    table = pd.DataFrame(X)
    model = sh.Empirical().fit(table + 1e6)
    expected = (table.corr() * np.outer(table.std(), table.std())).to_numpy()
    known = ~np.isnan(expected)
    assert_allclose(model.covariance_[known], expected[known], rtol=1e-8)
    assert note(model, "thin_pairs").columns.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "use",
    [
        lambda model, X: model.fit(X),
        lambda model, X: sh.GraphicalLasso(0.1, pilot=model).fit(X),
        lambda model, X: sh.vector_variance(X, model),
        lambda model, X: sh.portfolio.min_variance(X, model),
        lambda model, X: sh.pricing.capm_test(X, gaussian(60, 1, seed=1), model),
        lambda model, X: sh.regression.sur(X, gaussian(60, 1, seed=1), model),
    ],
)
def test_a_precomputed_pilot_is_not_taken_for_other_columns(use):
    X = pd.DataFrame(0.01 * gaussian(60, 3), columns=["a", "b", "c"])
    model = sh.Banded(pilot=sh.Precomputed(X.cov(), 60), bandwidth=2)
    use(model, X)
    with pytest.raises(errors.LabelError, match="Misplaced: 'c' and 'a'"):
        use(model, X[["c", "b", "a"]])
