import importlib
import subprocess
import sys

import pytest

SOURCE = """
from sigmahat._kernels.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, damaged, share):
    def fresh():
        sys.modules.pop("cached_kernel", None)
        double = importlib.import_module("cached_kernel").double
        assert double(2) == 4
        return double

    (tmp_path / "cached_kernel.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    fresh()
    (file,) = tmp_path.rglob(damaged)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    assert not fresh().stats.cache_hits
    assert fresh().stats.cache_hits


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    (tmp_path / "cached_kernel.py").write_text(SOURCE)
    script = (
        "import sys, numpy, cached_kernel\n"
        "print(cached_kernel.double(numpy.ones(2)), 'numba.np.random' in sys.modules)"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
        for _ in range(2)
    )
    assert (first, second) == ("[2. 2.] True\n", "[2. 2.] False\n")
