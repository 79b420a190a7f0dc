"""CLIME

HiGHS solves 12 of the columns, each with 2p variables and p ranges and without
presolve. Its time is scaled to all p.
"""

import time
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csc_array

import sigmahat as sh
from benchmarks.bench_glasso import available, matrix
from benchmarks.harness import Result, seconds


def highs_column(S: np.ndarray, j: int, alpha: float) -> tuple[float, np.ndarray]:
    """Return the solver's own time and the solution."""
    import highspy

    p, A = len(S), csc_array(np.hstack([S, -S]))
    program, unit = highspy.HighsLp(), np.eye(p)[j]
    program.num_col_, program.num_row_ = 2 * p, p
    program.col_cost_ = np.ones(2 * p)
    program.col_lower_, program.col_upper_ = np.zeros(2 * p), np.full(2 * p, np.inf)
    program.row_lower_, program.row_upper_ = unit - alpha, unit + alpha
    entries = program.a_matrix_
    entries.start_, entries.index_, entries.value_ = A.indptr, A.indices, A.data
    solver = highspy.Highs()
    for option, value in [("output_flag", False), ("presolve", "off"), ("threads", 1)]:
        solver.setOptionValue(option, value)
    solver.passModel(program)
    start = time.process_time()
    solver.run()
    taken, parts = time.process_time() - start, np.array(solver.getSolution().col_value)
    return taken, parts[:p] - parts[p:]


def against_highs(name: str, alpha: float, target: float | None) -> Result:
    S, theirs, also = matrix(name), None, ""
    if find_spec("highspy"):
        tried = np.linspace(0, len(S) - 1, 12).astype(int)
        times, columns = zip(*(highs_column(S, j, alpha) for j in tried), strict=True)
        error = np.abs(sh.clime(S, alpha).columns[:, tried].T - columns).max()
        theirs, also = np.mean(times) * len(S), f"equal to {error:.0e}"
    ours = seconds(lambda: sh.clime(S, alpha, n_jobs=1))
    return Result(f"{name}, at {alpha}", ours, "HiGHS", theirs, target, also)


def run() -> Iterator[Result]:
    rows = [("random, p = 200", 0.2, None), ("stocks", 0.1, 200), ("stocks", 0.05, 30)]
    for row in available(rows):
        yield against_highs(*row)
    S = matrix("random, p = 1000")
    one, two = (
        seconds(lambda n=n: sh.clime(S, 0.15, n_jobs=n), wall=True) for n in (1, 2)
    )
    yield Result("random, p = 1000, at 0.15, two threads", two, "one thread", one)
