"""The one door to threads and, through joblib's backends, to a cluster."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sigmahat._checks import check_integer
from sigmahat.exceptions import ParameterError

Result = TypeVar("Result")

# joblib polls for results every 10 ms, so shorter jobs gain nothing from threads.
_WORTH_THREADS_SECONDS = 0.05

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_holders = 0
_blas_limit: Any = None


def parallel_map(
    function: Callable[..., Result],
    tasks: Sequence[Any],
    *shared: Any,
    n_jobs: int | None,
    seconds: float,
) -> list[Result]:
    """Return ``[function(*shared, task) for task in tasks]``, on threads if it pays.

    The results are the same bits for any `n_jobs`, provided that the tasks do
    not depend on it. A task that calls this again runs its own tasks serially.

    Parameters
    ----------
    function : callable
        A module-level function that returns its result and leaves `shared`
        untouched, since it may run in another process.
    n_jobs : int or None
        -1 is every core; None is every core when `seconds` makes that pay.
    seconds : float
        A rough guess of the time that all tasks take on one thread.
    """
    workers = _count_workers(n_jobs, seconds)
    with serial_blas():
        if workers == 1 or len(tasks) < 2 or getattr(_worker, "busy", False):
            return [function(*shared, task) for task in tasks]
        import joblib

        pool = joblib.Parallel(n_jobs=workers, prefer="threads")
        return pool(joblib.delayed(_run)(function, task, *shared) for task in tasks)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: on small matrices its threads cost up to tenfold."""
    # The limit is process-wide, so the first holder sets it and the last lifts it.
    global _blas_holders, _blas_limit
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit = _blas_controller().limit(limits=1)
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                _blas_limit.restore_original_limits()


def _count_workers(n_jobs: int | None, seconds: float) -> int:
    if n_jobs is None:
        return -1 if seconds > _WORTH_THREADS_SECONDS else 1
    if n_jobs == 0:
        raise ParameterError("n_jobs cannot be 0. Use 1 for one thread, -1 for all.")
    return check_integer("n_jobs", n_jobs, minimum=-1024)


def _run(function: Callable[..., Result], task: Any, *shared: Any) -> Result:
    _worker.busy = True
    try:
        with serial_blas():
            return function(*shared, task)
    finally:
        _worker.busy = False


@functools.cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
