"""``sigmahat apt``: whether latent factors earn a premium, or given ones suffice."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Group, Parameter

import sigmahat as sh
from sigmahat.cli.inputs import Input
from sigmahat.cli.outputs import Files, Output
from sigmahat.cli.terminal import aligned, progress, section

if TYPE_CHECKING:
    from sigmahat._data.labels import Table
    from sigmahat.io.tables import FileTable
    from sigmahat.pricing import APTResult

_TEST = Parameter(group=Group("Test", sort_key=1))
_MOST_SHOWN = 8

_Findings: TypeAlias = tuple[list[str], dict[str, Any], Files]


def apt(
    source: Input = Input(),
    *,
    n_factors: Annotated[int | None, _TEST] = None,
    factors: Annotated[Path | None, _TEST] = None,
    output: Output = Output(),
) -> None:
    """Test asset pricing on excess returns, keeping assets that list or delist.

    Example: sigmahat apt returns.csv --n-factors 3

    Parameters
    ----------
    n_factors
        The latent factors whose premia are tested; else 4.
    factors
        A file of factor returns. Tests instead that they leave no intercepts.
    """
    if factors and n_factors is not None:
        raise sh.exceptions.ParameterError(
            "Give --factors FILE or --n-factors K, not both."
        )
    written = ["intercepts.csv"] if factors else ["premia.csv", "periods.csv"]
    results = output.claim(*written, inputs=[source.file, factors])
    table = source.read(returns=True)
    lines = source.lines_about(table)
    if factors:
        observed, about = source.factors(factors, table)
        lines += about
    with progress("Testing"):
        found, summary, files = (
            _observed(table, observed)
            if factors
            else _latent(table, 4 if n_factors is None else n_factors)
        )
    results.deliver(
        lines=lines + found,
        summary={"input": source.summary(table), **summary},
        files=files,
    )


def _latent(table: "FileTable", k: int) -> _Findings:
    from sigmahat.io.tables.writing import write_matrix, write_records

    result = sh.pricing.apt_test(table, k)
    complete = _on_complete_histories(table, k)
    tests = {"all assets": result}
    if not isinstance(complete, str):
        tests["complete histories"] = complete
    rows = [
        (name, len(test.assets), test.pvalue, f"{test.significant_share:.0%}")
        for name, test in tests.items()
    ]
    verdict = [
        result.verdict,
        *aligned(["sample", "assets", "p-value", "significant periods"], rows),
        *([complete] if isinstance(complete, str) else []),
        "Significant periods are no evidence of pricing: they show only that factors "
        "move.",
    ]
    lines = [
        *section("Premia", str(result.premia).splitlines(), most=k + 2),
        *section("Test", verdict),
        *section("Notes", result.notes),
    ]
    summary = {
        "apt": _summary(result),
        "complete_histories": None if isinstance(complete, str) else _summary(complete),
    }
    files = {
        "premia.csv": partial(write_records, fields=result.premia.to_frame()),
        "periods.csv": partial(
            write_matrix,
            matrix=result.period_premia,
            rows=table.labels.row_names(result.periods),
            columns=result.premia.names,
        ),
    }
    return lines, summary, files


def _on_complete_histories(table: "FileTable", k: int) -> "APTResult | str":
    """Return the test on the survivors alone, or the reason why there is none."""
    import numpy as np

    whole = np.flatnonzero(~np.isnan(table.values).any(axis=0))
    if len(whole) == table.shape[1]:
        return "Every history is complete, so there is nothing to compare with."
    if len(whole) < k + 2:
        return f"Complete histories alone allow no test: there are {len(whole)}."
    try:
        return sh.pricing.apt_test(table.with_columns(whole), k)
    except sh.SigmahatError as error:
        return f"Complete histories alone allow no test. {error}"


def _summary(result: "APTResult") -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "pvalue": result.pvalue,
        "statistic": result.statistic,
        "assets": len(result.assets),
        "periods": len(result.periods),
        "significant_share": result.significant_share,
        "premia": result.premia.to_frame().to_dicts(),
        "notes": result.notes,
    }


def _observed(table: "FileTable", factors: "Table") -> _Findings:
    from sigmahat.io.tables.writing import write_records

    result = sh.pricing.capm_test(table, factors)
    intercepts, standouts = result.intercepts.to_frame(), result.standouts
    shown = intercepts.sort("pvalue").head(min(len(standouts), _MOST_SHOWN)).rows()
    header = ["asset", "intercept", "std. error", "p-value"]
    lines = [
        *section("Test", str(result).splitlines()),
        *section("Largest", aligned(header, shown)),
    ]
    summary = {
        "method": result.method,
        "verdict": result.verdict,
        "pvalue": result.pvalue,
        "statistic": result.statistic,
        "standouts": standouts,
        "notes": result.notes,
    }
    files = {"intercepts.csv": partial(write_records, fields=intercepts)}
    return lines, {"capm": summary}, files
