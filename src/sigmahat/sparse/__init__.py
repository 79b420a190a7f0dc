"""Covariance matrices in which most entries are zero."""

from sigmahat.sparse.banded import Banded
from sigmahat.sparse.penalized import PenalizedCovariance
from sigmahat.sparse.thresholded import Thresholded

__all__ = ["Banded", "PenalizedCovariance", "Thresholded"]
