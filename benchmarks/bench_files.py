"""Files and start-up"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import sigmahat as sh
from benchmarks.harness import Result, seconds

# Reading may take 1.5 times as long as polars alone.
READING_TARGET = round(1 / 1.5, 2)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clean.csv")
        for n, p, dated in [(1_000_000, 21, False), (45_000, 452, True)]:
            _write_clean(path, n, p, dated)
            size = path.stat().st_size / 1e6
            yield Result(
                f"`read_table`, {size:.0f} MB CSV, ({n:,}, {p}){', dated' * dated}",
                seconds(partial(sh.read_table, path)),
                "polars `read_csv`",
                seconds(partial(pl.read_csv, path)),
                READING_TARGET,
            )
        demo = ["fit", "--example", "wine"]
        yield Result("`sigmahat --help`", _command_seconds(["--help"], folder))
        for state in ["first run, compiling", "later runs"]:
            work = f"`sigmahat {' '.join(demo)}`, {state}"
            yield Result(work, _command_seconds(demo, folder))


def _write_clean(path: Path, n: int, p: int, dated: bool) -> None:
    frame = pl.from_numpy(np.random.default_rng(0).standard_normal((n, p)))
    if dated:
        days = np.datetime64("1900-01-01") + np.arange(n)
        frame.insert_column(0, pl.Series("date", days))
    frame.write_csv(path, float_precision=6)


def _command_seconds(arguments: list[str], cache: str) -> float:
    """Return the CPU time of a whole command, with its compiled code in `cache`."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run(
        [sys.executable, "-m", "sigmahat", *arguments],
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        capture_output=True,
        check=True,
    )
    return spent() - before
