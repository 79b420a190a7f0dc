"""The settings that a fit tried, and the one that it chose."""

from typing import Any, NamedTuple, Self

import numpy as np

from sigmahat._core.tuning import Tuning
from sigmahat._support.types import FloatArray

_CRITERIA = {"cv": "Loss on held-out rows", "ebic": "EBIC", "stars": "Instability"}


class Choice(NamedTuple):
    """The names of a `setting` and a `criterion`, their values, and the choice."""

    setting: str
    criterion: str
    settings: FloatArray
    scores: FloatArray
    chosen: float
    score: float

    @classmethod
    def of_tuning(cls, model: Any) -> Self | None:
        if not isinstance(tuning := getattr(model, "tuning_", None), Tuning):
            return None
        setting = "Threshold" if hasattr(model, "threshold_") else "Penalty, alpha"
        tried = tuning.candidates, tuning.scores
        best = tuning.best, tuning.scores[tuning.index]
        return cls(setting, _CRITERIA[tuning.criterion], *tried, *best)

    @classmethod
    def of_ridge(cls, model: Any) -> Self | None:
        if not hasattr(model, "risks_"):
            return None
        tried, best = (model.alphas_, model.risks_), (model.alpha_, model.risk_)
        return cls("Ridge, alpha", "Estimated risk", *tried, *best)

    def curve(self) -> tuple[FloatArray, FloatArray, bool]:
        """Return the settings and scores to draw, and whether on a logarithmic axis."""
        shown = np.isfinite(self.scores) & np.isfinite(self.settings)
        positive = self.settings[shown & (self.settings > 0)]
        is_wide = len(positive) and positive.max() > 10 * positive.min()
        is_log = bool(is_wide and self.chosen > 0)
        shown &= (self.settings > 0) | (not is_log)
        return self.settings[shown], self.scores[shown], is_log
