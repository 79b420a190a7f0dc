"""Compiled loops: serial, free of the GIL, cached, and the only users of Numba.

Callers allocate, sort and call LAPACK, and pass arrays through `plain`.
"""
