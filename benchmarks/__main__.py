"""Run every area, or those named: ``python -m benchmarks [AREA ...]``.

An area is a module ``bench_AREA.py`` whose ``run()`` yields `Result` rows, or
rows of text under a ``HEADER`` of its own.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

# Set before NumPy loads, and inherited by the R and Python peers.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ[variable] = "1"

TIMINGS = ["Work", "sigmahat", "Against", "Its time", "Ratio", "Target", "Also"]

found = sorted(Path(__file__).parent.glob("bench_*.py"))
for area in sys.argv[1:] or [path.stem.removeprefix("bench_") for path in found]:
    module = import_module(f"benchmarks.bench_{area}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
    header = getattr(module, "HEADER", TIMINGS)
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for result in module.run():
        print(result, flush=True)
