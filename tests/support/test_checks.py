import pytest

from sigmahat._support.checks import check_memory
from sigmahat.exceptions import ParameterError


@pytest.mark.parametrize("budget", ["8GB", "", "nan", "-1"])
def test_a_budget_that_is_no_size_is_refused_by_name(monkeypatch, budget):
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", budget)
    with pytest.raises(ParameterError, match="SIGMAHAT_MEMORY_GB must be"):
        check_memory(1, "This", "Pass less")
