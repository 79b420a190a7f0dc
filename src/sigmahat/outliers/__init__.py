"""Rows and cells that do not fit, with p-values."""
