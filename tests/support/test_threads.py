"""BLAS's limit, and joblib's backends, as a user's own threads meet them."""

import operator
import os
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest

from sigmahat._support.parallel import allowing_threads, beside, parallel_map

OVERLAPPING = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from sigmahat._support.blas import serial_blas

def threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

before = threads()
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    first, second = serial_blas(), serial_blas()
    one.submit(first.__enter__).result()
    other.submit(second.__enter__).result()
    one.submit(first.__exit__, None, None, None).result()
    assert other.submit(threads).result() == {1}
    other.submit(second.__exit__, None, None, None).result()
    assert threads() == before
    with threadpool_limits(3):
        assert threads() == {3}
        with serial_blas():
            assert threads() == {1}
        assert threads() == {3}
    assert threads() == before
"""


def test_overlapping_holders_give_blas_its_threads_and_the_user_the_limit_back():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], env=environment, check=True)


def test_the_multiprocessing_backend_serves():
    with joblib.parallel_config(backend="multiprocessing"):
        assert parallel_map(operator.mul, [1, 2, 3], 2, n_jobs=2, seconds=1) == [
            2,
            4,
            6,
        ]


def test_tasks_run_side_by_side_and_answer_in_order():
    meeting = threading.Barrier(2, timeout=30)

    def meet(task):
        meeting.wait()
        return task

    assert parallel_map(meet, range(6), n_jobs=2, seconds=0) == list(range(6))


def test_threads_keep_the_caller_s_floating_point_settings():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        parallel_map(np.divide, [np.ones(2), np.zeros(2)], 1.0, n_jobs=2, seconds=0)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_steps_beside_the_caller_run_in_order_on_one_thread(n_jobs):
    seen = []

    def step(item):
        seen.append(item)
        return sum(seen), threading.get_ident()

    with allowing_threads(n_jobs):
        sums, threads = zip(*beside(step, iter(range(20)), 3, 1.0), strict=True)
    assert list(sums) == np.arange(20).cumsum().tolist()
    assert len({*threads, threading.get_ident()}) == n_jobs
