"""Covariance matrices in which most entries are zero."""
