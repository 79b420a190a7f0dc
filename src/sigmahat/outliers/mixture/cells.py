"""Which cells of a row are at odds with the component that it is likeliest from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix import Estimate
from sigmahat.outliers.cells.model import CellModel
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.errors import ErrorModel
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.mixture.fitting import sampled
from sigmahat.outliers.mixture.model import DF, Mixture

# A residual is suspect past this many standard deviations, or past all but this share
# of its column's in the reference, if that is further.
_LEAST_LIMIT, _SUSPECT_SHARE = 4.0, 0.001


@stored("mixture_cells", mixture="p", limits="p")
@dataclass(frozen=True, eq=False)
class MixtureCells:
    """An `ErrorModel` for each component, with its methods. None finds any errors."""

    mixture: Mixture
    limits: FloatArray

    @classmethod
    def of(cls, mixture: Mixture, X: FloatArray) -> Self:
        """Set each column's limit by the residuals of the reference X."""
        first = cls(mixture, np.full(X.shape[1], _LEAST_LIMIT))
        sizes = np.nan_to_num(np.abs(first.residuals(sampled(X))))
        large = np.quantile(sizes, 1 - _SUSPECT_SHARE, axis=0, method="lower")
        return cls(mixture, np.maximum(large, _LEAST_LIMIT))

    @property
    def cells(self) -> CellModel:
        """The model of the largest component."""
        return self._models[self.mixture.weights.argmax()].cells

    def find(self, X: FloatArray) -> tuple[Cells, BoolArray]:
        found = self._gather(X, lambda model, rows: model.find(rows)[0])
        return found, np.zeros(len(X), bool)

    def strongest(self, X: FloatArray) -> Cells:
        return self._gather(X, ErrorModel.strongest)

    def residuals(self, X: FloatArray) -> FloatArray:
        residuals = np.empty(X.shape)
        for model, rows in self._members(X):
            residuals[rows] = model.residuals(X[rows])
        return residuals

    def _gather(
        self, X: FloatArray, cells_of: Callable[[ErrorModel, FloatArray], Cells]
    ) -> Cells:
        found = [cells_of(m, X[rows]).within(rows) for m, rows in self._members(X)]
        return Cells.joined(found)

    def _members(self, X: FloatArray) -> Iterator[tuple[ErrorModel, IntArray]]:
        """Yield each component's rows, which a wrong cell must not draw to another."""
        sound = X.copy()
        for model, rows in self._likeliest(X) if len(self._models) > 1 else []:
            suspect = model.find(X[rows])[0].within(rows)
            sound[suspect.rows, suspect.columns] = np.nan
        return self._likeliest(sound)

    def _likeliest(self, X: FloatArray) -> Iterator[tuple[ErrorModel, IntArray]]:
        likeliest = self.mixture.likeliest(X)
        for k in np.unique(likeliest):
            yield self._models[k], np.flatnonzero(likeliest == k)

    @cached_property
    def _models(self) -> list[ErrorModel]:
        mixture, p, models = self.mixture, len(self.limits), []
        ranges = mixture.scaling(np.array([mixture.lows, mixture.highs]))
        for location, scatter in zip(mixture.locations, mixture.scatters, strict=True):
            fit = Estimate(location, scatter, np.ones(p))
            far = np.sqrt(scatter.diagonal())
            cells = CellModel(fit, None, DF, np.ones(p), self.limits, self.limits * far)
            lawful, law = np.zeros(p, bool), NullLaw(1.0, p, DF)
            models.append(ErrorModel(mixture.scaling, cells, ranges, lawful, law))
        return models
