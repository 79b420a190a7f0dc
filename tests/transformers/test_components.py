import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import check_estimator

import sigmahat as sh
from sigmahat.exceptions import InputError, ParameterError
from tests.data import gaussian


def factors(n, p, k=3):
    return 2 * gaussian(n, k, 1) @ gaussian(k, p, 2) + gaussian(n, p) + 5


def classical(*args, **options):
    return sh.PrincipalComponents(*args, covariance_estimator=sh.Empirical(), **options)


@pytest.mark.parametrize("shape", [(200, 12), (30, 400)])
@pytest.mark.parametrize("count", [4, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_the_sample_covariance_gives_scikit_learns_pca(shape, count, whiten):
    X = factors(*shape)
    ours = classical(count, whiten=whiten).fit(X)
    theirs = PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for name in ["components_", "explained_variance_", "explained_variance_ratio_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))


def test_standardized_components_are_those_of_the_correlations():
    X = factors(200, 6) * np.geomspace(1e-3, 1e3, 6)
    model = classical(None, standardize=True).fit(X)
    assert_allclose(model.loadings_ @ model.loadings_.T, np.corrcoef(X.T), atol=1e-10)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


def test_errors_and_empty_cells_leave_the_default_components_in_place():
    X = factors(400, 20)
    expected = PCA(3).fit(X).components_
    X[::40, 3] *= 1000
    X[gaussian(400, 20, 3) > 1.3] = np.nan
    model = sh.PrincipalComponents().fit(X)
    assert model.n_components_ == 3
    assert np.linalg.svd(model.components_ @ expected.T)[1].min() > 0.99


def test_an_empty_cell_counts_as_its_regression_on_the_rest():
    X = factors(100, 5)
    model, row = classical(2).fit(X), X[:1].copy()
    design = np.column_stack([np.ones(100), X[:, 1:]])
    row[0, 0] = design[0] @ np.linalg.lstsq(design, X[:, 0])[0]
    assert_allclose(model.transform([[np.nan, *X[0, 1:]]]), model.transform(row))


def test_a_wide_fit_stays_in_parts(monkeypatch):
    X = factors(40, 1200)
    estimator = sh.LinearShrinkage()
    expected = np.linalg.eigvalsh(estimator.fit(X).covariance_)[::-1][:3]
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", "0.005")
    model = sh.PrincipalComponents(covariance_estimator=estimator).fit(X)
    assert_allclose(model.explained_variance_, expected)


def test_distances_follow_their_definitions_and_limits_hold_their_level():
    X = pd.DataFrame(factors(4000, 15), index=np.arange(4000) + 7)
    model, peer = classical(3).fit(X), PCA(3, whiten=True).fit(X)
    found, scores = model.distances(X), peer.transform(X)
    assert found.index.equals(X.index)
    assert_allclose(found["score"], np.linalg.norm(scores, axis=1))
    left = X - peer.inverse_transform(scores)
    assert_allclose(found["orthogonal"], np.linalg.norm(left, axis=1))
    beyond = (found > [model.score_limit_, model.orthogonal_limit_]).mean()
    assert_allclose(beyond, 0.025, atol=0.01)


def test_a_constant_column_has_no_loadings():
    X = factors(100, 6)
    model = sh.PrincipalComponents(2).fit(np.insert(X, 2, 7.0, axis=1))
    expected = np.insert(sh.PrincipalComponents(2).fit(X).components_, 2, 0, axis=1)
    assert_allclose(model.components_, expected)
    assert "constant in column 2" in " ".join(model.notes_)


def test_bad_counts_are_refused():
    X = factors(5, 20)
    with pytest.raises(ParameterError, match="has rank 4"):
        classical(5).fit(X)
    with pytest.raises(InputError, match="scores of 2 components"):
        classical(2).fit(X).inverse_transform(X)


def test_it_is_saved_and_follows_scikit_learn(tmp_path):
    X = pd.DataFrame(factors(60, 4), columns=list("abcd"))
    model = sh.PrincipalComponents(2).fit(X)
    sh.save(model, tmp_path / "model")
    assert_array_equal(sh.load(tmp_path / "model").transform(X), model.transform(X))
    assert list(model.to_frame()) == list("abcd")
    assert model.set_output(transform="pandas").transform(X).shape == (60, 2)
    check_estimator(classical(), on_skip=None)


def test_the_map_tells_rows_along_the_components_from_rows_off_them():
    X = factors(300, 10)
    model = classical(3).fit(X)
    along = model.location_ + 20 * model.loadings_[:, 0]
    off = model.location_ + 30 * np.linalg.svd(model.components_)[2][-1]
    rows = pd.DataFrame([model.location_, along, off], index=["usual", "along", "off"])
    ax = sh.plots.outlier_map(model, rows, Figure().subplots())
    drawn = {line.get_label(): line.get_xydata() for line in ax.lines}
    assert_allclose(drawn["Far along"], [[20, 0]], atol=1e-8)
    assert_allclose(drawn["Far from"], [[0, 30]], atol=1e-8)
    assert {text.get_text() for text in ax.texts} == {"along", "off"}


@pytest.mark.parametrize(
    ("shape", "estimator"), [((200, 10), None), ((100, 40), sh.Empirical())]
)
def test_noise_seldom_claims_a_component(shape, estimator):
    (n, p), counts = shape, []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
        X += 0.1 * rng.normal(size=shape)
        counts.append(sh.PrincipalComponents("auto", estimator).fit(X).n_components_)
    assert counts.count(2) >= 29
