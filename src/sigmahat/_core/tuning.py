"""The one tuner: the choice among candidates by their held-out loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmahat._core.folds import Fold, Split, contiguous_folds
from sigmahat._core.sample import Sample, as_sample
from sigmahat._support.checks import check_rows
from sigmahat._support.notes import Note
from sigmahat._support.parallel import parallel_map
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.exceptions import SigmahatError

N_FOLDS = 5


@stored("tuning", candidates="k", scores="k", index="< k")
@dataclass(frozen=True, eq=False)
class Tuning:
    """The values that were tried, their scores, and the one that was chosen.

    Attributes
    ----------
    criterion : str
    candidates, scores : ndarray
        Lower scores are better. A candidate with no fit scores infinity.
    index : int
        The position of the choice.
    notes : tuple of Note
        Parts of the data that could not be used.
    """

    criterion: str
    candidates: FloatArray
    scores: FloatArray
    index: int
    notes: tuple[Note, ...] = ()

    @property
    def best(self) -> float:
        return float(self.candidates[self.index])


def cross_validate(
    losses: Callable[..., FloatArray],
    candidates: FloatArray,
    data: Sample | FloatArray,
    *shared: Any,
    n_folds: int | Sequence[Split] = N_FOLDS,
    n_jobs: int | None,
    seconds: float,
) -> Tuning:
    """Choose the candidate with the least mean loss on held-out rows.

    Parameters
    ----------
    losses : callable
        ``losses(*shared, candidates, fold)``, a module-level function, fits
        everything anew to ``fold.training``, the pilot included, and returns one
        loss per candidate. A fold on which it raises one of our errors is left
        out with a note, unless all are.
    candidates : ndarray
        The first wins a tie, so put the most regular first.
    n_folds : int or splits
        How many runs of rows to hold out, or the splits themselves.
    seconds : float
        A rough guess of the time for all folds on one thread.
    """
    sample = as_sample(data)
    if isinstance(n_folds, int):
        n_folds = contiguous_folds(len(sample), n_folds, sample.weights)
    shared = losses, (*shared, candidates)
    by_fold, notes = on_folds(_weighed, sample, n_folds, shared, n_jobs, seconds)
    found, weights = zip(*by_fold, strict=True)
    scores = np.average(found, 0, None if sample.weights is None else weights)
    scores[np.isnan(scores)] = np.inf
    return Tuning("cv", candidates, scores, int(scores.argmin()), notes)


def on_folds(
    work: Callable[..., Any],
    sample: Sample,
    splits: Sequence[Split],
    shared: tuple[Any, ...],
    n_jobs: int | None,
    seconds: float,
) -> tuple[list[Any], tuple[Note, ...]]:
    """Return ``work(*shared, fold)`` for each split that can be fitted, and notes."""
    check_rows(sample.values, 3, "Tuning", "Give the tuning parameter a value.")
    return _successes(
        parallel_map(
            _on_fold, splits, work, sample, shared, n_jobs=n_jobs, seconds=seconds
        )
    )


def _weighed(
    losses: Callable[..., FloatArray], shared: tuple[Any, ...], fold: Fold
) -> tuple[FloatArray, float]:
    return losses(*shared, fold), fold.held_out.total_weight


def _on_fold(
    work: Callable[..., Any], sample: Sample, shared: tuple[Any, ...], split: Split
) -> Any:
    """Return ``work(*shared, fold)``, or the error that these rows raise."""
    try:
        fold = Fold.of(sample, split)
        with fold.naming_errors():
            return work(*shared, fold)
    except SigmahatError as error:
        return error


def _successes(outcomes: list[Any]) -> tuple[list[Any], tuple[Note, ...]]:
    """Return the outcomes that are not errors, and a note on those that are."""
    errors = [each for each in outcomes if isinstance(each, SigmahatError)]
    if len(errors) == len(outcomes):
        raise errors[0]
    if not errors:
        return outcomes, ()
    cause = errors[0].note
    note = Note(
        "skipped_folds",
        f"Tuned without {len(errors)} of the {len(outcomes)} subsets of rows, "
        f"which could not be fitted. {cause.template}",
        rows=cause.rows,
        columns=cause.columns,
        skipped=len(errors),
    )
    return [each for each in outcomes if not isinstance(each, SigmahatError)], (note,)
