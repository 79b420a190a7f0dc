"""Robust scales of one variable at a time."""
