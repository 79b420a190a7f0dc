"""The decorator that all kernels share."""

import contextlib
import functools
import inspect
import logging
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Stands for this file in the names of cache entries. Change it with the options that
# kernels are compiled under; no other edit here calls for compiling them again.
_OPTIONS_STAMP = 0x7A1C09D3


def kernel(function: Function) -> Function:
    """Compile `function` on first use, with IEEE arithmetic in the order written."""
    return _compile(function, fastmath=False)


def reordering_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered and fused, so that they vectorise.

    Unlike full fast-math, this keeps NaN and infinity meaningful.
    """
    return _compile(function, fastmath={"reassoc", "contract"})


def plain(array: Any, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return `array` C-ordered and writable: any other layout compiles anew."""
    result = np.ascontiguousarray(array, dtype=dtype)
    return result if result.flags.writeable else result.copy()


def _compile(function: Function, **options: Any) -> Function:
    # Numba names a cache entry after the function and notices edits to its own
    # file only. The suffix makes edits to the kernels that it calls count too.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    # A call counts references to its arrays, which can cost more than a short step.
    options |= {"nogil": True, "error_model": "numpy", "forceinline": True}
    compiled: Any = numba.njit(**options)(function)
    # If no cache folder is writable, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _MendingCache(function)  # where cache=True puts Numba's own
    return cast(Function, compiled)


class _MendingCache(caching.FunctionCache):
    """Numba's cache, but a damaged entry is rebuilt, and a full disk is no error."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first sets up the whole compiler, which takes a quarter of
        # a second. Code that is compiled already needs only the runtime.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file may raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


@functools.cache
def _fingerprint(module: str) -> int:
    if module == __name__:
        return _OPTIONS_STAMP
    source = inspect.getsource(sys.modules[module])
    imported = re.findall(r"^from (sigmahat\._kernels\.\w+) import", source, re.M)
    return zlib.crc32(f"{source}{[_fingerprint(name) for name in imported]}".encode())


class _CompileNotice(event.Listener):
    """Explain, once per process, the pause before a first result."""

    given = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("sigmahat.") and not self.given:
            self.given = True
            logging.getLogger("sigmahat").warning(
                "sigmahat is compiling for this machine. This takes some seconds "
                "the first time a method is used, and is then cached."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
