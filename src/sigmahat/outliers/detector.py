"""The outlier detector."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from sigmahat._core.origin import Origin
from sigmahat._core.sample import Sample
from sigmahat._core.table import Footprint, TableEstimator
from sigmahat._data.parts import in_parts, map_parts
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_choice, check_integer, check_number
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.matrix.gaps import copied
from sigmahat.outliers import account
from sigmahat.outliers.findings import Findings
from sigmahat.outliers.flags import Flags, Rows
from sigmahat.outliers.identity import LEAST_ROWS
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.outliers.mixture.fitting import MEMORY_PER_COLUMN
from sigmahat.outliers.models import Finder, Scorer
from sigmahat.outliers.pipeline import Settings
from sigmahat.outliers.trusted import Trusted


@stored(
    scorer=("_scorer_", "n p"),
    finder=("_finder_", "n p"),
    flagged=("_flagged_", "p"),
    **dict.fromkeys(
        ["pvalues_", "distances_", "outliers_", "support_", "clusters_"], "n"
    ),
)
class OutlierDetector(OutlierMixin, TableEstimator):
    """Outlier flags with a known false-alarm rate, for a table of any shape.

    Each row gets a squared Mahalanobis distance from the ordinary rows other than
    itself, on the cells that it has. Its p-value is from the exact law of normal rows
    where the data bear that out, and otherwise from the rows' own tail. Rows that lie
    together, apart from the rest, are flagged as a group. Time and memory are linear
    in the number of rows. docs/outliers.md is the guide.

    Parameters
    ----------
    covariance_estimator : covariance estimator, default=None
        Measures the distances, fitted to the ordinary rows and calibrated by
        cross-fitting. None is the sample covariance or, with fewer than ten rows
        per column, a ridge.
    level : float, default=0.025
        Rows with a p-value up to this are flagged: it is the false-alarm rate.
    fdr : float, default=None
        If given, flag by Benjamini and Hochberg's rule instead, so that about this
        share of the flags, at most, is false.
    tails : {"auto", "gaussian", "heavy"}, default="auto"
        Whence p-values come. "gaussian" is always the normal law, and "heavy" always
        the rows' own tail.
    novelty : bool, default=False
        Trust the table as a reference for new rows: its groups and tails are ordinary,
        and only its errors are left out. Distances are then from a mixture, and
        p-values hold under any law. docs/monitoring.md is the guide.
    n_jobs : int, default=None
        Threads for large tables. None uses every core where that pays.

    Attributes
    ----------
    pvalues_, distances_ : ndarray of shape (n,)
        NaN for a row with no values. Distances are squared.
    outliers_ : ndarray of bool, shape (n,)
    clusters_ : ndarray of int, shape (n,)
        The number, from 1, of the separate group that a row lies in; or 0.
    support_ : ndarray of bool, shape (n,)
        The rows that the robust fit rests on.
    cells_ : ndarray of bool, shape (n, p)
        The cells that do not fit the rest of their row; found when first read.
    heavy_tails_ : bool
        False too if the table is too short to tell, though `law_` then allows for them.
    law_ : NullLaw or ConformalLaw
        Of the distances; with `groups`, of the first group's.
    offset_ : float
        Minus the distance beyond which a complete row is flagged.
    notes_ : list of Note

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 5))
    >>> X[:3] += 6
    >>> np.flatnonzero(OutlierDetector(fdr=0.01).fit(X).outliers_)
    array([0, 1, 2])
    """

    _min_rows = LEAST_ROWS
    _accepts_huge = True

    def __init__(
        self,
        covariance_estimator: Any = None,
        level: float = 0.025,
        fdr: float | None = None,
        tails: str = "auto",
        *,
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.covariance_estimator = covariance_estimator
        self.level = level
        self.fdr = fdr
        self.tails = tails
        self.novelty = novelty
        self.n_jobs = n_jobs

    @property
    def _footprint(self) -> Footprint:  # type: ignore[override]
        if self.novelty:
            return Footprint(tables=7, squares=24, per_column=MEMORY_PER_COLUMN)
        return Footprint(tables=3)

    def _goes_dense(self, sample: Sample) -> bool:
        return False

    def fit(self, X: TableLike, y: object = None, *, groups: Any = None) -> Self:
        """Learn what is ordinary from a table, score its rows, and return the detector.

        Parameters
        ----------
        X : array or frame of shape (n, p)
        y : ignored
        groups : array or series of shape (n,), optional
            The known population of each row, within which it is then judged. Every
            method that takes new rows then takes their `groups` too.
        """
        check_choice("tails", self.tails, ["auto", "gaussian", "heavy"])
        chosen = self.covariance_estimator is not None or self.tails != "auto"
        if self.novelty and chosen:
            raise ParameterError(
                "With novelty, the reference chooses the model and the law. Leave out "
                "the covariance estimator and tails, or else novelty."
            )
        with self._sampling(X, groups=groups) as (sample, origin):
            # The cells are judged later, by when the caller's array may have changed.
            sample = sample.with_values(copied(sample.values))
            settings = Settings(self.tails, self.covariance_estimator)
            self._keep(Findings.of(sample, settings), origin)
        return self

    def _keep(self, findings: Findings, origin: Origin) -> None:
        found = self._findings_ = Trusted(findings) if self.novelty else findings
        scores = found.scorer if isinstance(found, Trusted) else found
        self.law_, threshold = scores.models[0].law, self._threshold(scores.pvalues)
        self.pvalues_, self.distances_ = scores.pvalues, scores.distances
        self.outliers_, self.support_ = scores.pvalues <= threshold, found.support
        self.clusters_ = found.clusters
        self.heavy_tails_ = any(model.law.heavy for model in scores.models)
        self.offset_ = -float(self.law_.critical(threshold))
        self._flagged_ = Rows.of(findings.sample, np.flatnonzero(self.outliers_))
        if isinstance(found, Trusted):
            notes = account.about_trust(found)
        else:
            notes = account.about_table(found) + account.about_groups(found)
            notes += account.about_scoring(found)
        self.notes_ = origin.labels.on([*notes, self._count_flags()])

    def mahalanobis(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return squared distances. A row of the fitted table keeps its fitted one."""
        return self._score(X, groups)[0]

    def pvalues(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return the chance that an ordinary row lies as far out as each of these."""
        return self._score(X, groups)[1]

    def rank_pvalues(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return p-values that assume no law: the share of fitted rows as far out.

        They need a fitted table free of outliers, and are never below 1/(n + 1). Where
        the fitted rows are serially dependent, the ranks are among held-out runs.
        """
        return self._as_ranks(self.pvalues(X, groups=groups))

    def predict(self, X: TableLike, *, groups: Any = None) -> IntArray:
        """Return -1 for outliers and +1 for other rows, as scikit-learn does."""
        pvalues = self.pvalues(X, groups=groups)
        return np.where(pvalues <= self._threshold(pvalues), -1, 1)

    def fit_predict(
        self, X: TableLike, y: object = None, *, groups: Any = None
    ) -> IntArray:
        """Fit, and return -1 for the table's outliers and +1 for its other rows."""
        return np.where(self.fit(X, groups=groups).outliers_, -1, 1)

    def score_samples(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return minus the distance of a complete row with each row's p-value."""
        return -self._comparable(*self._score(X, groups))

    def decision_function(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return ``score_samples(X) - offset_``, which is negative for outliers."""
        return self.score_samples(X, groups=groups) - self.offset_

    def reasons(self, X: TableLike = None, *, groups: Any = None) -> Any:
        """Return why each row was flagged, in words, the furthest first.

        Columns that are off together are named together, and neighbours as a range.
        The frame has ``row``, ``pvalue`` and ``reason``. None means the fitted table.
        """
        flags = Flags.of(self, X, groups=groups)
        fields = {
            "row": flags.labels.row_names(flags.worst),
            "pvalue": flags.pvalues[flags.worst],
            "reason": [flags.in_words(each) for each in flags.reasons(flags.worst)],
        }
        return flags.labels.records(fields)

    def explain(self, X: TableLike = None, top: int = 3, *, groups: Any = None) -> Any:
        """Return up to `top` cells that account for each flagged row's distance.

        They are the row's suspect cells or, if it has none, its most unusual. The frame
        has ``row``, ``column``, ``value``, ``expected`` (given the row's other cells)
        and ``share`` (of the distance). None means the fitted table.
        """
        top = check_integer("top", top, minimum=1)
        flags = Flags.of(self, X, groups=groups)
        rows = np.flatnonzero(flags.flagged)
        cells = flags.telling(rows)[0].first(top).within(rows)
        return flags.frame(cells, share=cells.shares)

    def suspect_cells(self, X: TableLike = None, *, groups: Any = None) -> Any:
        """Return the cells that do not fit the rest of their row.

        The frame has ``row``, ``column``, ``value``, ``expected`` and ``z``, the
        residual in standard deviations. None means the fitted table.
        """
        return Flags.of(self, X, groups=groups).suspect_cells()

    def cell_residuals(self, X: TableLike, *, groups: Any = None) -> FloatArray:
        """Return each cell's residual in standard deviations, of shape (n, p).

        It is given the row's other cells, but for its suspect ones, and NaN if empty.
        """
        with self._applying(X) as (values, labels):
            codes = self._scorer_.layout.codes(groups, labels, len(values))
            return self._finder_.residuals(values, codes)

    @property
    def cells_(self) -> BoolArray:
        return self._finder_.cells.mask((len(self.pvalues_), self.n_features_in_))

    def __getstate__(self) -> dict[str, Any]:
        """Leave the fitted table out, all but the rows that `explain` speaks of."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            state |= {"_scorer_": self._scorer_, "_finder_": self._finder_}
        state.pop("_findings_", None)
        return state

    @property
    def _scorer_(self) -> Scorer:
        """As it was stored, or else built when first needed: it hashes every row."""
        self._check_fitted()
        return vars(self).get("_scorer_") or self._findings_.scorer

    @cached_property
    def _finder_(self) -> Finder:
        self._check_fitted()
        with self._threads():
            return self._findings_.finder

    def _score(self, X: TableLike, groups: Any = None) -> tuple[FloatArray, FloatArray]:
        """Return the rows' squared distances and their p-values."""
        if in_parts(X) and groups is None:
            self._check_fitted()
            columns = self._labels.columns
            parts = map_parts(OutlierDetector._score, X, self, columns=columns)
            distances, pvalues = map(np.concatenate, zip(*parts, strict=True))
            return distances, pvalues
        with self._applying(X) as (values, labels):
            codes = self._scorer_.layout.codes(groups, labels, len(values))
            return self._scorer_(values, codes)

    def _comparable(self, distances: FloatArray, pvalues: FloatArray) -> FloatArray:
        """Return the distances that have these p-values under `law_`."""
        uneven, found = pvalues != self.law_.pvalues(distances), distances.copy()
        found[uneven] = self.law_.critical(np.maximum(pvalues[uneven], 1e-100))
        # Past that floor, rows still rank by their own distances.
        return np.where(pvalues < 1e-100, np.maximum(found, distances), found)

    def _as_ranks(self, pvalues: FloatArray) -> FloatArray:
        fitted = self.pvalues_[~np.isnan(self.pvalues_)]
        if any(model.new_law for model in self._scorer_.models):
            return np.maximum(pvalues, 1 / (1 + len(fitted)))  # they are ranks already
        as_far = np.searchsorted(np.sort(fitted), pvalues, side="right")
        return np.where(np.isnan(pvalues), np.nan, (1 + as_far) / (1 + len(fitted)))

    def _threshold(self, pvalues: FloatArray) -> float:
        if self.fdr is None:
            return check_number("level", self.level, 0, 1, ends="()")
        fdr = check_number("fdr", self.fdr, 0, 1, ends="()")
        return discovery_threshold(pvalues, fdr)

    def _count_flags(self) -> Note:
        rows = np.flatnonzero(self.outliers_)
        if self.fdr is None:
            expected = self.level * int(np.count_nonzero(self.pvalues_ >= 0))
            rule = f"at level {self.level:g}; chance alone would flag {expected:.1f}"
        else:
            expected = self.fdr * len(rows)
            rule = f"at false discovery rate {self.fdr:g}"
        grouped = int(np.count_nonzero(self.clusters_[rows]))
        if grouped:
            rule = f"({grouped:,} in groups, {len(rows) - grouped:,} single) {rule}"
        text = f"Flagged {counted(len(rows), 'row')} {rule}."
        return Note(
            "flags",
            text,
            rows=rows,
            flagged=len(rows),
            in_groups=grouped,
            expected=expected,
        )
