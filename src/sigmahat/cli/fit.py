"""``sigmahat fit``: a table in; a covariance, its inverse and outlier flags out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import sigmahat as sh
from sigmahat._support.wording import settings_of
from sigmahat.cli.inputs import Input, about_weights
from sigmahat.cli.methods import ESTIMATOR, Method
from sigmahat.cli.outputs import RESULTS, Output
from sigmahat.cli.terminal import progress, section

if TYPE_CHECKING:
    from sigmahat.io.tables import FileTable

# A fit scores no new rows, so it does not show the detector's notes on those.
_OF_NEW_ROWS = "serial", "drift"


def fit(
    source: Input = Input(),
    *,
    method: Method = Method(),
    factors: Annotated[Path | None, ESTIMATOR] = None,
    weights: Annotated[str | None, ESTIMATOR] = None,
    by: Annotated[str | None, ESTIMATOR] = None,
    output: Output = Output(),
    save: Annotated[Path | None, RESULTS] = None,
) -> None:
    """Estimate a covariance and its inverse, and flag the rows that do not fit.

    Example: sigmahat fit prices.csv --prices --out results

    Parameters
    ----------
    factors
        A file of observed factors, for a factor model. Rows are matched by date.
    weights
        The column of relative row weights; 0 leaves a row out of the covariance.
    by
        The column that names each row's known group. The covariance is then pooled
        within the groups, and each row is judged within its own.
    save
        Save the fitted estimator here, for sigmahat.load.
    """
    from sigmahat.cli.flags import FlaggedTable
    from sigmahat.cli.matrices import matrix_files
    from sigmahat.outliers.flags import Flags

    matrices = "covariance.csv", "correlation.csv", "precision.csv"
    written = *matrices, "outliers.csv", "report.html"
    results = output.claim(*written, inputs=[source.file, factors], save=save)
    table = source.read(matrix=method.takes_matrix, aside=[weights, by])
    lines, summary = source.lines_about(table), {"input": source.summary(table)}
    observed = {}
    if factors:
        observed["factors"], about = source.factors(factors, table)
        lines += about
    sample_weight = source.weights(table, weights) if weights else None
    groups = source.groups(table, by) if by else None
    with progress("Estimating the covariance"):
        model, detector = _fit(method, table, observed, sample_weight, groups)
        files, remarks = matrix_files(model, table.labels.columns)
    name, notes = settings_of(model), [*model.notes_, *remarks]
    if weights and sample_weight is not None:
        notes.insert(0, about_weights(table, weights, sample_weight))
    lines += section("Fitted", [name, *notes])
    summary["estimator"] = {"name": name, "notes": notes}
    rows, flags = None if method.takes_matrix else table, None
    if rows is not None:
        try:
            with progress("Looking for outliers"):
                detector = detector or sh.OutlierDetector().fit(rows, groups=groups)
                flags = Flags.of(detector, rows, groups=groups)
                flagged = FlaggedTable(flags, rows)
                unsaid = [n for n in detector.notes_ if n.kind in _OF_NEW_ROWS]
                lines += flagged.lines(most=5, said=[*notes, *unsaid])
                summary["outliers"] = flagged.summary()
            files = {**files, "outliers.csv": flagged.write_rows}
        except sh.SigmahatError as error:  # the covariance still stands
            lines += section("Outliers", [f"The rows were not checked. {error}"])
            summary["outliers"] = {"notes": [str(error)]}

    def report(path: Path) -> None:
        sh.write_report(model, rows, path, detector=flags, title=source.title)

    results.deliver(
        lines=lines,
        summary=summary,
        files={**files, "report.html": report},
        model=model,
    )


def _fit(
    method: Method,
    table: "FileTable",
    observed: dict[str, Any],
    weights: Any,
    groups: Any,
) -> tuple[Any, Any]:
    """Return the fitted model, and a detector if the same work gives one."""
    from sigmahat._core.base import needs_factors

    model = method.build("factor-model" if observed else "auto", matrix=table)
    if needs_factors(model) != bool(observed):
        raise sh.exceptions.ParameterError(
            "--factors FILE goes with --method factor-model: give both, or --factors "
            "alone. For latent factors, use --method poet."
        )
    if isinstance(model, sh.Auto):
        return model, model._fit_with_detector(table, weights, groups)
    if groups is not None:
        raise sh.exceptions.ParameterError(
            "--by goes with the default method, auto. Leave out --method, or --by."
        )
    side = observed if weights is None else {**observed, "sample_weight": weights}
    return model.fit(table, **side), None
