"""The one door to threads, processes and a Dask cluster."""

import contextvars
import functools
import math
import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from sigmahat._support.blas import serial_blas
from sigmahat._support.checks import check_integer
from sigmahat.exceptions import ParameterError

Result = TypeVar("Result")

# Threads take a millisecond to start, and a process takes seconds to import us.
_WORTH_SECONDS = {"threads": 0.005, "processes": 8.0}
# A scheduler spends milliseconds on each task, so short tasks travel in batches.
_BATCH_SECONDS = 0.3

_worker = threading.local()
_allowed = contextvars.ContextVar[int | None]("n_jobs")


def parallel_map(
    function: Callable[..., Result],
    tasks: Sequence[Any],
    *shared: Any,
    n_jobs: int | None = None,
    seconds: float,
) -> list[Result]:
    """Return ``[function(*shared, task) for task in tasks]``, on threads if it pays.

    Inside ``joblib.parallel_config(backend="dask")`` the tasks go to the cluster.
    The results are the same bits wherever they run, provided that the tasks do not
    depend on `n_jobs`. A task that calls this again runs its own tasks serially.

    Parameters
    ----------
    function : callable
        A module-level function that returns its result and leaves `shared`
        untouched, since it may run in another process.
    n_jobs : int or None
        -1 is every core. None is every core, or those of `allowing_threads`, when
        `seconds` makes that pay.
    seconds : float
        A rough guess of the time that all tasks take on one thread.
    """
    return list(
        parallel_stream(function, tasks, *shared, n_jobs=n_jobs, seconds=seconds)
    )


def parallel_stream(
    function: Callable[..., Result],
    tasks: Sequence[Any],
    *shared: Any,
    n_jobs: int | None = None,
    seconds: float,
    prefer: str = "threads",
    paced: bool = False,
) -> Generator[Result, None, None]:
    """Yield the results of `parallel_map` in order, each as soon as it is ready.

    Closing the generator abandons the rest. Tasks that hold the GIL should
    `prefer` ``"processes"``. If results are large, ask for `paced` work, which
    stays only a few tasks ahead of the reader.
    """
    workers = _count_workers(n_jobs, seconds > _WORTH_SECONDS[prefer])
    with serial_blas():
        if workers == 1 or len(tasks) < 2 or getattr(_worker, "busy", False):
            yield from (function(*shared, task) for task in tasks)
            return
        import joblib

        backend = joblib.parallel.get_active_backend(prefer=prefer)[0]
        if hasattr(backend, "client"):
            yield from _on_cluster(backend, function, tasks, shared)
            return
        size = _count_ahead(workers) if paced else len(tasks)
        # joblib's own threads would poll for results every 10 ms.
        if getattr(backend, "uses_threads", False):
            count = backend.effective_n_jobs(workers)
            if count == 1:
                yield from (_run(function, task, *shared) for task in tasks)
            else:
                yield from _on_threads(count, size, function, tasks, shared)
            return
        # The multiprocessing backend hands over its results only all together.
        streams = backend.supports_return_generator
        return_as = "generator" if streams else "list"
        pool = joblib.Parallel(workers, prefer=prefer, return_as=return_as)
        for first in range(0, len(tasks), size):
            yield from _on_pool(pool, function, tasks[first : first + size], shared)


@contextmanager
def allowing_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `thread_map` use `n_jobs` threads, however deep inside it is called."""
    token = _allowed.set(_allowed.get(None) if n_jobs is None else n_jobs)
    try:
        yield
    finally:
        _allowed.reset(token)


def thread_map(
    function: Callable[[Any], Result], tasks: Sequence[Any], seconds: float
) -> list[Result]:
    """Like `parallel_map`, but in this process, so tasks may fill parts of one array.

    Outside `allowing_threads` they run in turn, and BLAS keeps its own threads.
    """
    n_jobs, short = _allowed.get(False), seconds <= _WORTH_SECONDS["threads"]
    if n_jobs is False or short or len(tasks) < 2 or getattr(_worker, "busy", False):
        return [function(task) for task in tasks]
    count = _count_cores(_count_workers(n_jobs, True))
    with serial_blas():
        if count == 1:
            return [function(task) for task in tasks]
        return list(_on_threads(count, len(tasks), function, tasks, ()))


def beside(
    step: Callable[[Any], Result], items: Iterable[Any], ahead: int, seconds: float
) -> Iterator[Result]:
    """Yield ``map(step, items)``, with the steps on one thread of their own if it pays.

    Unlike tasks, steps may build on one another. They run up to `ahead` items before
    the caller, which meanwhile makes the items and uses the results.
    """
    workers = _count_workers(None, seconds > _WORTH_SECONDS["threads"])
    if workers == 1 or getattr(_worker, "busy", False) or _count_cores(workers) == 1:
        return map(step, items)
    return _on_threads(1, ahead, step, items, ())


def stream_partitions(
    function: Callable[..., Result], frame: Any, *shared: Any
) -> Iterator[Result]:
    """Yield ``function(*shared, partition)`` for a Dask frame's partitions, in order.

    They are computed where Dask would compute them, a few at a time.
    """
    import dask

    work = dask.delayed(_Parcel((function, shared)), traverse=False)
    partitions, size = frame.to_delayed(), _count_ahead(-1)
    run = dask.delayed(_run_parcel)
    for first in range(0, len(partitions), size):
        with _large_graphs_allowed():
            results = dask.compute(
                *(run(work, each) for each in partitions[first : first + size])
            )
        yield from results


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Send the parallel work inside to the Dask scheduler at `address`."""
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ParameterError(
            "A scheduler needs Dask: pip install 'dask[dataframe,distributed]'"
        ) from None
    try:
        # A client that fails to connect would stay the default, and hang later work.
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address "
            "that 'dask scheduler' prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client, joblib.parallel_config(backend="dask", client=client):
        yield


class _Parcel:
    """An object that travels as bytes, and is unpacked once by each worker.

    Dask would otherwise search it for tasks, and hand over read-only arrays, for
    which every kernel compiles anew.
    """

    def __init__(self, contents: Any) -> None:
        import cloudpickle

        self.packed = cloudpickle.dumps(contents)

    def __getstate__(self) -> dict[str, bytes]:
        return {"packed": self.packed}

    @functools.cached_property
    def contents(self) -> Any:
        return pickle.loads(self.packed)


def _on_threads(
    count: int,
    ahead: int,
    function: Callable[..., Result],
    tasks: Iterable[Any],
    shared: Any,
) -> Iterator[Result]:
    pool, pending = ThreadPoolExecutor(count), deque[Future[Result]]()
    try:
        for task in tasks:
            context = contextvars.copy_context()  # which holds NumPy's `errstate`
            pending.append(pool.submit(context.run, _run, function, task, *shared))
            if len(pending) == ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=not pending, cancel_futures=True)


def _on_pool(
    pool: Any, function: Callable[..., Result], tasks: Sequence[Any], shared: Any
) -> Iterator[Result]:
    results = pool((_run, (function, task, *shared), {}) for task in tasks)
    if isinstance(results, list):
        yield from results
        return
    try:
        for result in results:  # noqa: UP028  (`yield from` would close it, noisily)
            yield result
    except GeneratorExit:
        with warnings.catch_warnings(action="ignore"):  # of the abandoned tasks
            results.close()
        raise


def _on_cluster(
    backend: Any, function: Callable[..., Result], tasks: Sequence[Any], shared: Any
) -> Iterator[Result]:
    ahead = _count_ahead(-1)
    submit = functools.partial(
        backend.client.submit, pure=False, **backend.submit_kwargs
    )
    # joblib would scatter the shared data, which then die with their worker. As the
    # result of a task they also reach each worker once, and can be made again.
    with _large_graphs_allowed():
        work = submit(_arrive, _Parcel((function, shared)))
    pending: deque[Any] = deque()  # Dask cancels a task when its future is dropped
    sent, size = 0, 1.0
    while pending or sent < len(tasks):
        while sent < len(tasks) and len(pending) < 2 * ahead:
            # Batches shrink towards the end, so that the workers finish together.
            stop = sent + math.ceil(min(size, (len(tasks) - sent) / ahead))
            pending.append(submit(_run_batch, work, _Parcel(tasks[sent:stop])))
            sent = stop
        results, seconds = pending.popleft().result().contents
        size = len(results) * _BATCH_SECONDS / max(seconds, 1e-3)
        yield from results


@contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _count_workers(n_jobs: int | None, worthwhile: bool) -> int:
    if n_jobs is None:
        return (_allowed.get(None) or -1) if worthwhile else 1
    if n_jobs == 0:
        raise ParameterError("n_jobs cannot be 0. Use 1 for one thread, -1 for all.")
    return check_integer("n_jobs", n_jobs, minimum=-1024)


def _count_cores(workers: int) -> int:
    import joblib

    return int(joblib.effective_n_jobs(workers))


def _count_ahead(workers: int) -> int:
    return 2 * _count_cores(workers)


def _arrive(work: _Parcel) -> _Parcel:
    return work


def _run_batch(work: _Parcel, batch: _Parcel) -> _Parcel:
    start = time.perf_counter()
    results = [_run_parcel(work, task) for task in batch.contents]
    return _Parcel((results, time.perf_counter() - start))


def _run_parcel(work: _Parcel, task: Any) -> Any:
    function, shared = work.contents
    return _run(function, task, *shared)


def _run(function: Callable[..., Result], task: Any, *shared: Any) -> Result:
    _worker.busy = True
    try:
        with serial_blas():
            return function(*shared, task)
    finally:
        _worker.busy = False
