"""``sigmahat graph``: a table in; the network of its partial correlations out."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import sigmahat as sh
from sigmahat._support.wording import settings_of
from sigmahat.cli.inputs import Input, about_weights
from sigmahat.cli.methods import ESTIMATOR, Method
from sigmahat.cli.outputs import Output
from sigmahat.cli.terminal import aligned, progress, section

_MOST_ON_SCREEN = 8
_MOST_IN_SUMMARY = 100


def graph(
    source: Input = Input(),
    *,
    fdr: Annotated[float | None, ESTIMATOR] = None,
    method: Method = Method(),
    gamma: Annotated[float | None, ESTIMATOR] = None,
    weights: Annotated[str | None, ESTIMATOR] = None,
    output: Output = Output(),
) -> None:
    """Find the pairs of columns that depend on each other, given all the rest.

    Each pair is tested, and about 5% of the edges may be false. Ratings, skewed
    columns and empty cells need no option. --alpha, or --method graphical-lasso or
    clime, chooses edges by a penalty instead, with no error rate.

    Example: sigmahat graph survey.csv --out network

    Parameters
    ----------
    fdr
        The share of the edges that may be false; 0.05 by default.
    gamma
        Choose the penalty by EBIC with this gamma. Less than 0.5 gives more edges.
    weights
        The column of relative row weights; 0 leaves a row out.
    """
    from sigmahat._display.networks import meaning
    from sigmahat.cli.graphml import write_graphml
    from sigmahat.io.tables.writing import write_records

    written = "edges.csv", "graph.graphml", "report.html"
    results = output.claim(*written, inputs=[source.file])
    model = _network_estimator(method, fdr, gamma)
    table = source.read(aside=[weights])
    side = {"sample_weight": source.weights(table, weights)} if weights else {}
    with progress("Estimating the network"):
        edges = model.fit(table, **side).edges()
    names, name, notes = table.labels.columns or [], settings_of(model), [*model.notes_]
    if weights:
        notes.insert(0, about_weights(table, weights, side["sample_weight"]))
    alone = int((abs(model.partial_correlations_).sum(axis=1) == 0).sum())
    size = f"Edges: {len(edges):,}. Columns with no edge: {alone:,} of {len(names):,}."
    trust, strongest = meaning(model, len(edges)), edges.head(_MOST_ON_SCREEN).rows()

    def report(path: Path) -> None:
        sh.write_report(model, table, path, title=source.title)

    results.deliver(
        lines=[
            *source.lines_about(table),
            *section("Fitted", [name, *notes]),
            *section("Network", [size, trust]),
            *section("Strongest", aligned(edges.columns, strongest)),
        ],
        summary={
            "input": source.summary(table),
            "estimator": {
                "name": name,
                "fdr": getattr(model, "fdr", None),
                "alpha": getattr(model, "alpha_", None),
                "notes": notes,
            },
            "network": {
                "edges": len(edges),
                "isolated": alone,
                "meaning": trust,
                "strongest": edges.head(_MOST_IN_SUMMARY),
            },
        },
        files={
            "edges.csv": partial(write_records, fields=edges),
            "graph.graphml": partial(write_graphml, nodes=names, edges=edges.rows()),
            "report.html": report,
        },
    )


def _network_estimator(method: Method, fdr: float | None, gamma: float | None) -> Any:
    from sigmahat.estimators.precision.network import NetworkEstimator

    given = {"fdr": fdr, "gamma": gamma}
    extra = [f"{name}={value}" for name, value in given.items() if value is not None]
    method = replace(method, set=[*(method.set or []), *extra])
    keys = {item.partition("=")[0].replace("-", "_") for item in method.set or []}
    if "gamma" in keys and method.alpha is None and "alpha" not in keys:
        method = replace(method, alpha="ebic")
    # A setting that only a penalised method has asks for one.
    penalised = method.alpha or keys & set(sh.GraphicalLasso().get_params()) - {"pilot"}
    model = method.build("graphical-lasso" if penalised else "partial-correlations")
    if not isinstance(model, NetworkEstimator):
        raise sh.exceptions.ParameterError(
            f"{type(model).__name__} gives no network. Leave --method out, choose "
            f"graphical-lasso or clime, or start from it with --pilot {method.method}."
        )
    if "gamma" in keys and model.get_params()["alpha"] != "ebic":
        raise sh.exceptions.ParameterError(
            "gamma belongs to EBIC. Leave --alpha out, or make it ebic."
        )
    return model
