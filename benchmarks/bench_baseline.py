"""The defaults at full size, against an older release.

SIGMAHAT_BASELINE names its checkout. Both sides run in fresh processes of this Python.
The command is timed by the wall, with its start-up. SIGMAHAT_BASELINE_SCALE=0.1
shrinks the tables, for a trial.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

import sigmahat as sh
from benchmarks.harness import Result, python_seconds, seconds
from tests.data import with_gaps

BASELINE = os.environ.get("SIGMAHAT_BASELINE")
SCALE = float(os.environ.get("SIGMAHAT_BASELINE_SCALE", "1"))
OURS = Path(sh.__file__).parents[1]
THEIRS = Path(BASELINE, "src").resolve() if BASELINE else None
# A fit to this corner of a table loads or compiles the kernels, and is not timed.
CORNER = 3000, 300


def importing(source):
    if not (source / "sigmahat").is_dir():  # or the installed package would be timed
        raise FileNotFoundError(source / "sigmahat")
    # As in an installed package, Python's byte code is cached.
    settings = {"LOKY_MAX_CPU_COUNT": "1", "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | settings | {"PYTHONPATH": str(source)}


def table(n, p):
    """Return three-factor rows. Columns shrink only where they are many."""
    n, p = round(n * SCALE), round(p * SCALE) if p > 100 else p
    rng = np.random.default_rng([n, p])
    common = rng.standard_normal((n, 3)) @ rng.standard_normal((3, p))
    return common + rng.standard_normal((n, p)) * rng.uniform(0.7, 1.3, p)


def ragged(X):
    """Let a third of the columns enter late, and a third leave early."""
    (n, p), rng = X.shape, np.random.default_rng(0)
    first = rng.integers(0.45 * n, size=p) * (rng.random(p) < 1 / 3)
    last = n - rng.integers(0.45 * n, size=p) * (rng.random(p) < 1 / 3)
    rows = np.arange(n)[:, None]
    return np.where((rows >= first) & (rows < last), X, np.nan)


def fit_seconds(source, name, X):
    fit = f"sh.{name}().fit"
    setup = f"import sigmahat as sh\n{fit}(X[:{CORNER[0]}, :{CORNER[1]}])"
    env = importing(source)
    return python_seconds(sys.executable, setup, f"{fit}(X)", X, env=env)[0]


def command_seconds(source, X, names=None, dates=None):
    with tempfile.TemporaryDirectory() as folder:

        def fit(name):
            command = [sys.executable, "-m", "sigmahat", "fit", f"{name}.csv"]
            options = {"cwd": folder, "env": importing(source), "capture_output": True}
            subprocess.run([*command, "--out", name], check=True, **options)

        whole = pl.DataFrame(X, names, orient="row").fill_nan(None)
        if dates:
            whole.insert_column(0, pl.Series("date", dates))
        for name, frame in [("corner", whole[::8, : CORNER[1]]), ("whole", whole)]:
            frame.write_csv(Path(folder, f"{name}.csv"), float_precision=6)
        fit("corner")
        return seconds(lambda: fit("whole"), wall=True, warm=False)


def peak(name, X):
    getattr(sh, name)().fit(X[: CORNER[0], : CORNER[1]])
    tracemalloc.start()
    getattr(sh, name)().fit(X)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"peak {most / X.nbytes:.1f} times the table"


def estimators():
    for shape, empty, names, target in [
        ((50_000, 60), 0.1, ["Auto", "OutlierDetector"], 15),
        ((2_000_000, 10), 0.1, ["Auto", "OutlierDetector"], 5),
        ((50_000, 60), 0, ["Auto"], 3),
        ((5000, 2000), 0, ["Auto"], 3),
    ]:
        X = with_gaps(table(*shape), empty)
        for name in names:
            ours = fit_seconds(OURS, name, X)
            theirs = THEIRS and fit_seconds(THEIRS, name, X)
            work = f"{name} {X.shape}, {empty:.0%} empty"
            yield Result(work, ours, "older release", theirs, target, peak(name, X))


def commands():
    X = table(833, 1000)
    market = sh.simulate.market(*X.shape, n_bad_cells=X.shape[1] // 20)
    for kind, *content in [
        ("ragged", ragged(X)),
        ("lives of any length", sh.simulate.with_entry_and_exit(X)),
        ("dated stocks", market.values, market.labels.columns, market.labels.rows),
    ]:
        ours = command_seconds(OURS, *content)
        theirs = THEIRS and command_seconds(THEIRS, *content)
        work = f"sigmahat fit {X.shape}, {kind}"
        yield Result(work, ours, "older release", theirs, 10)
    X = table(2500, 3000)
    ours, whole = command_seconds(OURS, ragged(X)), command_seconds(OURS, X)
    work = f"sigmahat fit {X.shape}, ragged"
    yield Result(work, ours, "the complete table", whole, 0.25)


def run():
    yield from estimators()
    yield from commands()
