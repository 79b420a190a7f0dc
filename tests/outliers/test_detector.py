import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f, false_discovery_control
from sklearn.covariance import OAS

import sigmahat as sh
from sigmahat import exceptions as errors
from sigmahat._kernels.projections import largest_outlyingness
from tests.data import contaminated, dataset, gaussian, with_gaps
from tests.outlier_designs import GRID, draw, with_skew, with_t_tails


def flagged_percent(tables, n, **options):
    """Return the percentages of fitted rows, and of the rows after them, flagged."""
    shares = []
    for X in tables:
        detector = sh.OutlierDetector(**options).fit(X[:n])
        shares.append([detector.outliers_.mean(), np.mean(detector.predict(X[n:]) < 0)])
    return 100 * np.mean(shares, axis=0)


def clean_tables(n, p, rows=8000):
    return (draw(n, p, seed, extra=150) for seed in range(max(rows // n, 30)))


def is_near_nominal(percentages):
    return bool(((percentages >= 2) & (percentages <= 3.5)).all())


@pytest.mark.parametrize(("n", "p"), [*GRID, (50, 1), (40, 12), (100, 20), (130, 300)])
def test_clean_rows_are_flagged_at_the_stated_level(n, p):
    assert is_near_nominal(flagged_percent(clean_tables(n, p), n))


@pytest.mark.parametrize(("n", "p"), [(100, 10), (200, 50), (1000, 20), (100, 120)])
def test_the_level_holds_with_empty_cells(n, p):
    tables = (
        with_gaps(X, 0.1, seed) for seed, X in enumerate(clean_tables(n, p, 5000))
    )
    assert is_near_nominal(flagged_percent(tables, n))


@pytest.mark.parametrize("estimator", [sh.Empirical(), sh.NonlinearShrinkage(), OAS()])
def test_the_level_holds_for_a_given_estimator(estimator):
    tables = clean_tables(150, 20)
    assert is_near_nominal(flagged_percent(tables, 150, covariance_estimator=estimator))


def heavy_tables(n, p, rows=8000):
    return [with_t_tails(X, seed) for seed, X in enumerate(clean_tables(n, p, rows))]


@pytest.mark.parametrize(("n", "p"), [(100, 10), (300, 3), (200, 50), (1000, 20)])
def test_heavy_tails_are_recognised(n, p):
    tables = heavy_tables(n, p, 24000)
    assert is_near_nominal(flagged_percent(tables, n))
    assert flagged_percent(tables[:4], n, tails="gaussian").min() > min(2 * p, 15)


@pytest.mark.parametrize(("n", "p", "most"), [(30, 3, 8.5), (60, 5, 7), (40, 12, 6)])
def test_a_short_table_allows_for_heavy_tails(n, p, most):
    assert flagged_percent(heavy_tables(n, p), n).max() < most


def power(n, p, kind, share, seeds=16):
    tables = (draw(n, p, seed, kind, share) for seed in range(seeds))
    flags = [sh.OutlierDetector().fit(X).outliers_ for X in tables]
    return np.mean(flags, axis=0)[: round(share * n)].mean()


@pytest.mark.parametrize(("n", "p"), GRID)
@pytest.mark.parametrize("kind", ["shift", "cluster"])
@pytest.mark.parametrize("share", [0.1, 0.2])
def test_groups_of_outliers_are_found(n, p, kind, share):
    assert power(n, p, kind, share) >= 0.95


@pytest.mark.parametrize(("n", "p"), [(100, 10), (300, 5), (1000, 20)])
@pytest.mark.parametrize("share", [0.35, 0.4])
def test_a_large_group_is_found_in_a_tall_table(n, p, share):
    assert power(n, p, "shift", share) >= 0.95


def test_a_large_group_is_found_in_a_short_table():
    assert power(30, 3, "shift", 0.4, seeds=150) >= 0.95


def test_a_large_group_is_noted():
    notes = sh.OutlierDetector().fit(draw(300, 5, 0, "shift", 0.35)).notes_
    assert [note.kind for note in notes] == ["group", "null_law", "flags"]


@pytest.mark.parametrize("apart", [8, 1000])
def test_nearly_half_of_a_table_is_flagged_whole_with_a_note(apart):
    X = gaussian(500, 4)
    X[:240, 0] += apart
    detector = sh.OutlierDetector().fit(X)
    assert detector.outliers_[:240].all()
    assert detector.outliers_[240:].mean() < 0.05
    assert detector.notes_[0].kind == "group"


def test_a_survey_of_skewed_and_ordinal_columns_keeps_its_rows():
    rng = np.random.default_rng(0)
    people = np.floor(np.exp(2.5 + 2.5 * rng.standard_normal(900)))
    people[rng.random(900) < 0.2] = 0
    answers = np.digitize(gaussian(900, 5) + gaussian(900, 1, seed=1), range(-2, 3))
    X = np.column_stack([people, np.log(people + 0.1), answers])
    assert sh.OutlierDetector().fit(X).outliers_.mean() < 0.1


@pytest.mark.parametrize(
    ("name", "documented", "most_others"),
    [
        ("hbk", range(14), 0),
        ("wood", [3, 5, 7, 18], 0),
        ("starsCYG", [10, 19, 29, 33], 3),
        ("bushfire", [*range(6, 11), *range(31, 38)], 4),
        ("octane", [24, 25, 35, 36, 37, 38], 4),
        ("philips", range(490, 565), 60),
    ],
)
def test_documented_outliers_are_found(name, documented, most_others):
    flags = sh.OutlierDetector().fit(dataset(name)).outliers_
    assert flags[list(documented)].all()
    assert flags.sum() - len(documented) <= most_others


def test_a_tall_table_gets_hotellings_pvalues():
    X = gaussian(210, 4, seed=4)
    detector = sh.OutlierDetector().fit(X[:200])
    assert detector.support_.all()
    new = X[200:] - X[:200].mean(axis=0)
    squared = np.diag(new @ np.linalg.inv(np.cov(X[:200].T)) @ new.T)
    assert_allclose(detector.mahalanobis(X[200:]), squared)
    exact = f.sf(squared * 200 * 196 / (201 * 199 * 4), 4, 196)
    assert_allclose(detector.pvalues(X[200:]), exact, rtol=0.02)


@pytest.mark.parametrize("shape", [(200, 5), (40, 60)])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_units_and_offsets_change_no_pvalue(shape, gaps):
    X = with_gaps(draw(*shape, 1, "shift", 0.1), gaps)
    expected = sh.OutlierDetector().fit(X)
    for moved in (X * np.geomspace(1e-9, 1e9, shape[1]), X + 1e6):
        detector = sh.OutlierDetector().fit(moved)
        assert_allclose(detector.pvalues_, expected.pvalues_, atol=1e-7)
        assert_array_equal(detector.cells_, expected.cells_)


def binary(X):
    X[:, 2] = np.arange(len(X)) % 5 == 0


def mostly_zero(X):
    X[len(X) // 3 :, 2] = 0


def counts(X):
    X[:, 2:4] = np.random.default_rng(0).poisson(0.3, (len(X), 2))


def duplicated(X):
    X[:, 4] = X[:, 0]


@pytest.mark.parametrize("spoil", [binary, mostly_zero, counts, duplicated])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_tied_and_duplicated_columns_get_a_sound_result_and_a_note(spoil, gaps):
    X = contaminated()
    spoil(X)
    detector = sh.OutlierDetector().fit(with_gaps(X, gaps))
    assert detector.outliers_[:10].all()
    assert detector.outliers_[10:].mean() < 0.06
    assert {"tied_columns", "collinear_columns"} & {
        note.kind for note in detector.notes_
    }


def test_a_gross_value_in_a_count_column_is_an_outlier():
    X = gaussian(200, 5)
    counts(X)
    X[9, 2] = 1e100
    assert sh.OutlierDetector().fit(X).pvalues_.argmin() == 9


def test_flags_by_false_discovery_rate_are_benjamini_and_hochbergs():
    detector = sh.OutlierDetector(fdr=0.1).fit(
        draw(300, 5, 0, "scatter", 0.1, strength=0.3)
    )
    assert_array_equal(
        detector.outliers_, false_discovery_control(detector.pvalues_) <= 0.1
    )


def test_fitted_rows_keep_their_pvalues_when_scored_again():
    X = gaussian(60, 200)
    detector = pickle.loads(pickle.dumps(sh.OutlierDetector().fit(X)))
    assert_array_equal(detector.pvalues(X[::-2]), detector.pvalues_[::-2])


def test_a_pickle_holds_no_ordinary_row():
    X = contaminated()
    detector = sh.OutlierDetector().fit(X)
    assert X[detector.pvalues_.argmax()].tobytes() not in pickle.dumps(detector)


def test_rank_pvalues_count_the_fitted_rows_that_are_as_far():
    X = gaussian(150, 4)
    detector = sh.OutlierDetector().fit(X[:99])
    as_far = (detector.distances_ >= detector.mahalanobis(X[99:])[:, None]).sum(axis=1)
    assert_allclose(detector.rank_pvalues(X[99:]), (1 + as_far) / 100)


def test_a_row_with_no_values_is_not_scored():
    table = pd.DataFrame(contaminated(), index=range(1000, 1200))
    table.loc[1050] = np.nan
    detector = sh.OutlierDetector().fit(table)
    assert list(np.flatnonzero(np.isnan(detector.pvalues_))) == [50]
    assert detector.predict(table)[50] == 1
    assert "no p-value, in row 1050" in " ".join(detector.notes_)


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(errors.TooFewRowsError, match="at least 8 rows"):
        sh.OutlierDetector().fit(gaussian(2, 3))
    with pytest.raises(errors.ZeroScaleError, match="constant in columns 0 and 1"):
        sh.OutlierDetector().fit(np.ones((20, 2)))
    with pytest.raises(errors.ParameterError, match="level"):
        sh.OutlierDetector(level=2.5).fit(contaminated())


def test_outlyingness_equals_its_definition():
    projections, result = gaussian(3, 20), np.zeros(20)
    largest_outlyingness(projections, np.sort(projections), 13, result)
    expected = []
    for values in projections:
        ends = zip(np.sort(values), np.sort(values)[12:], strict=False)
        low, high = min(ends, key=lambda pair: pair[1] - pair[0])
        expected.append(np.abs(values - (low + high) / 2) / (high - low))
    assert_allclose(result, np.max(expected, axis=0), rtol=1e-7)


def test_rows_off_an_exact_relation_are_outliers():
    X = gaussian(200, 5)
    X[60:, 4] = X[60:, 0] + X[60:, 1]
    detector = sh.OutlierDetector().fit(X)
    assert detector.outliers_[:60].all()
    assert "columns 0, 1 and 4" in detector.notes_[0]
    assert detector.cells_[60:].mean() <= 0.01


def test_an_exact_relation_is_noted_in_a_table_with_gaps():
    X = gaussian(400, 5)
    X[:, 4] = X[:, 0] + X[:, 1]
    X[:80, 0] = np.nan
    assert "columns 0, 1 and 4" in sh.OutlierDetector().fit(X).notes_[0]


def test_copied_columns_are_noted_in_a_wide_table():
    X = gaussian(40, 60)
    X[:, 7] = 5 - 3 * X[:, 2]
    assert "columns 2 and 7" in sh.OutlierDetector().fit(X).notes_[0]


def test_rows_centred_by_group_do_not_make_new_rows_look_outlying():
    X = gaussian(260, 300) + gaussian(260, 1, seed=1)
    centred = np.vstack([group - group.mean(axis=0) for group in np.split(X[:60], 2)])
    assert np.mean(sh.OutlierDetector().fit(centred).predict(X[60:]) < 0) < 0.25


def test_skewed_columns_are_not_taken_for_a_large_group():
    X = np.exp(gaussian(1000, 8))
    assert sh.OutlierDetector().fit(X).outliers_.mean() < 0.05
    assert sh.Auto().fit(X).support_.mean() > 0.95


def test_a_skewed_column_is_named():
    X = gaussian(1000, 8)
    X[:, 3] = np.exp(2 * X[:, 3])
    assert "skewed in column 3" in sh.OutlierDetector().fit(X).notes_[0]


@pytest.mark.parametrize(("n", "p"), [(120, 6), (300, 60)])
def test_outliers_on_one_side_of_a_column_are_not_taken_for_skew(n, p):
    for seed in range(10):
        X = draw(n, p, seed)
        X[: n // 8, 0] += 5 * X[:, 0].std()
        assert "skewed" not in " ".join(sh.OutlierDetector().fit(X).notes_)


def zero_inflated(z):
    return np.where(z > 0.4, np.exp(2 * z) - 2, 0)


@pytest.mark.parametrize(
    ("n", "p", "skew", "gaps"),
    [
        (100, 10, np.exp, 0),
        (100, 30, np.exp, 0),
        (1000, 8, lambda z: -np.exp(2 * z), 0),
        (1000, 8, np.exp, 0.1),
        (1000, 8, zero_inflated, 0),
    ],
)
def test_the_level_holds_with_a_skewed_column(n, p, skew, gaps):
    tables = (with_gaps(with_skew(X, skew), gaps) for X in clean_tables(n, p))
    assert_allclose(flagged_percent(tables, n), 2.6, atol=1)


def test_a_skewed_column_is_judged_by_its_logarithm():
    logs = gaussian(2000, 1) + 0.2 * gaussian(2000, 3, seed=1)
    logs[7] = [-1.5, 0.5, 0.5]  # too close to the others to stand out in raw units
    X = np.column_stack([np.exp(logs[:, 0]), logs[:, 1:]])
    detector = sh.OutlierDetector(fdr=0.01).fit(X)
    assert detector.pvalues_.argmin() == 7
    assert detector.outliers_.sum() <= 5
    reason = detector.explain().to_dicts()[0]
    assert (reason["column"], reason["value"]) == (0, X[7, 0])
    assert_allclose(reason["expected"], np.exp(0.5), rtol=0.1)
    assert detector.cells_.mean() < 0.002


def test_units_and_saving_change_no_pvalue_under_skew(tmp_path):
    X = with_skew(draw(300, 5, 0, extra=20), np.exp)
    X[-1, 0] = -50  # beyond the end of any logarithm
    expected = sh.OutlierDetector().fit(X[:300]).pvalues(X)
    moved = 1e4 - X * np.geomspace(1e-3, 1e3, 5)
    sh.save(sh.OutlierDetector().fit(moved[:300]), tmp_path / "model")
    assert_allclose(sh.load(tmp_path / "model").pvalues(moved), expected, atol=1e-6)
    assert expected[-1] < 1e-10


def test_a_linear_relation_between_skewed_columns_is_not_bent():
    X = np.exp(gaussian(500, 3))
    X[10:, 2] = X[10:, 0] + X[10:, 1]
    assert sh.OutlierDetector().fit(X).outliers_[:10].all()


def test_remote_rows_of_any_size_stay_out_of_a_lumpy_bulk():
    X = np.sinh(gaussian(1000, 4))
    X[:350, 0] += np.geomspace(100, 1e6, 350)
    assert sh.OutlierDetector().fit(X).outliers_[:350].all()


@pytest.mark.parametrize("estimator", [sh.MCD(), sh.SEstimator(), sh.OGK()])
@pytest.mark.parametrize("spoil", [binary, counts, duplicated])
def test_a_robust_estimator_takes_ties_and_copies(estimator, spoil):
    X = contaminated()
    spoil(X)
    flags = sh.OutlierDetector(estimator).fit(X).outliers_
    assert flags[:10].all()
    assert flags[10:].mean() < 0.06


@pytest.mark.parametrize("shape", [(200, 5), (100, 15)])
def test_a_robust_estimator_finds_the_rows_off_its_exact_fit(shape):
    X = gaussian(*shape)
    X[30:, 4] = X[30:, 0] + X[30:, 1]
    flags = sh.OutlierDetector(sh.MCD()).fit(X).outliers_
    assert flags[:30].all()
    assert flags[30:].mean() < 0.06


def test_an_estimators_refusal_speaks_of_the_whole_table():
    X = contaminated()
    X[197, 1] = np.nan
    with pytest.raises(errors.EmptyCellsError, match="row 197, column 1"):
        sh.OutlierDetector(sh.MCD()).fit(X)
    with pytest.raises(errors.TooFewRowsError, match="of the 20 rows at a time"):
        sh.OutlierDetector(sh.MCD()).fit(gaussian(20, 15))


def test_a_gross_cell_beside_a_skewed_column_is_explained_in_finite_numbers():
    X = with_skew(draw(300, 3, 0))
    X[5, 1:] = 1e30
    assert np.isfinite(
        sh.OutlierDetector().fit(X).explain()["expected"].to_numpy()
    ).all()
