"""Tiled products: their values, their bits, and the threads that they use."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigmahat._support.parallel import allowing_threads, thread_map
from sigmahat._support.products import cross_product, elementwise, product
from tests.data import gaussian


def on_one_and_two_threads(function, *operands):
    with allowing_threads(1):
        one = function(*operands)
    with allowing_threads(2):
        assert_array_equal(function(*operands), one)
    return one


@pytest.mark.parametrize("shape", [(1101, 300, 401), (401, 300, 1101), (99, 9001, 130)])
def test_a_product_is_numpys_on_any_number_of_threads(shape):
    left, right = gaussian(*shape[:2]), gaussian(*shape[:0:-1], 1).T
    found = on_one_and_two_threads(product, left, right)
    assert_allclose(found, left @ right, atol=1e-10)


@pytest.mark.parametrize("shape", [(9001, 201), (301, 1101)])
def test_a_cross_product_is_symmetric_on_any_number_of_threads(shape):
    Y = gaussian(*shape)
    found = on_one_and_two_threads(cross_product, Y)
    assert_allclose(found, np.dot(Y.T, Y), atol=1e-10)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_elementwise_operation_broadcasts_in_either_layout(order):
    table, scales = np.asarray(gaussian(1501, 1201), order=order), gaussian(1, 1201)[0]
    found = on_one_and_two_threads(elementwise, np.divide, table, scales)
    assert_array_equal(found, table / scales)


def test_threads_start_only_where_they_are_allowed():
    def threads():
        return set(thread_map(lambda _: threading.get_ident(), range(4), seconds=1))

    assert threads() == {threading.get_ident()}
    with allowing_threads(1):
        assert threads() == {threading.get_ident()}
    with allowing_threads(2):
        assert threading.get_ident() not in threads()
