"""``sigmahat outliers``: which rows and cells do not fit, and why."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import sigmahat as sh
from sigmahat.cli.inputs import Input
from sigmahat.cli.methods import Method
from sigmahat.cli.outputs import RESULTS, Output
from sigmahat.cli.terminal import complain, progress, section

_FLAGS = Parameter(group=Group("Flags", sort_key=0.5))


def outliers(
    source: Input = Input(),
    *,
    level: Annotated[float | None, _FLAGS] = None,
    fdr: Annotated[float | None, _FLAGS] = None,
    tails: Annotated[Literal["auto", "gaussian", "heavy"] | None, _FLAGS] = None,
    by: Annotated[str | None, _FLAGS] = None,
    reference: Annotated[Path | None, _FLAGS] = None,
    model: Annotated[Path | None, _FLAGS] = None,
    novelty: Annotated[bool, _FLAGS] = False,
    rank: Annotated[bool, _FLAGS] = False,
    method: Method = Method(),
    output: Output = Output(),
    save: Annotated[Path | None, RESULTS] = None,
) -> None:
    """Flag the rows and cells that do not fit, and say why.

    Example: sigmahat outliers today.csv --reference history.csv --out alarms

    Parameters
    ----------
    level
        The share of clean rows to flag: 0.025 unless given.
    fdr
        Flag at this false discovery rate instead.
    tails
        The law of clean rows: auto unless given.
    by
        The column that names each row's known group, within which it is judged.
    reference
        Fit to this file, and score FILE as new rows.
    model
        Score FILE as new rows, by a detector that --save wrote.
    novelty
        Trust the reference: its groups and tails are ordinary, and the level holds
        under any law.
    rank
        Take p-values from each new row's rank among the reference rows.
    save
        Save the fitted detector here, for --model.
    """
    from sigmahat._data.returns import LIKE_PRICES
    from sigmahat.cli.flags import FlaggedTable
    from sigmahat.outliers.flags import Flags

    if level is not None and fdr is not None:
        complain("warning", "--level has no effect beside --fdr.")
    refits = bool(tails) or novelty or method != Method()
    _check_combination(reference, model, rank, refits=refits)
    inputs = [source.file, reference, model]
    written = "outliers.csv", "cells.csv", "report.html"
    results = output.claim(*written, inputs=inputs, save=save)
    options: dict[str, Any] = {"level": level, "fdr": fdr, "tails": tails}
    settings = {name: value for name, value in options.items() if value is not None}
    if model:
        detector = _load_detector(model, settings)
        lines, summary = section("Loaded", [str(model)]), {}
    else:
        known = replace(source, file=reference, example=None) if reference else source
        table = known.read(aside=[by])
        lines = known.lines_about(table)
        summary = {"reference" if reference else "input": known.summary(table)}
        with progress("Looking for outliers"):
            estimator = None if method == Method() else method.build()
            groups = known.groups(table, by) if by else None
            detector = sh.OutlierDetector(estimator, **settings, novelty=novelty)
            detector.fit(table, groups=groups)
    if model or reference:
        lines += section("Fitted", detector.notes_, most=4)
        fitted = detector._labels.columns
        new = replace(source, columns=fitted and list(map(str, fitted)))
        table = new.read(aside=[by])
        # A sensor's fault wanders as a price does.
        lines += source.lines_about(table, unless=LIKE_PRICES)
        summary["input"] = source.summary(table)
    with progress("Scoring rows"):
        groups = source.groups(table, by) if by else None
        flags = Flags.of(detector, table, groups=groups, rank=rank)
        flagged = FlaggedTable(flags, table, are_new=bool(model or reference))
        lines += flagged.lines(most=10)
        summary["outliers"] = flagged.summary()

    def report(path: Path) -> None:
        sh.write_report(detector, table, path, detector=flags, title=source.title)

    results.deliver(
        lines=lines,
        summary=summary,
        files={
            "outliers.csv": flagged.write_rows,
            "cells.csv": flagged.write_cells,
            "report.html": report,
        },
        model=detector,
    )


def _check_combination(
    reference: Path | None, model: Path | None, rank: bool, *, refits: bool
) -> None:
    if model and (reference or refits):
        raise sh.exceptions.ParameterError(
            "A --model is already fitted, so --reference, --tails, --novelty and "
            "--method do not apply to it. Leave them out, or fit again without --model."
        )
    if rank and not (model or reference):
        raise sh.exceptions.ParameterError(
            "--rank ranks new rows among known ones. Add --reference or --model."
        )


def _load_detector(path: Path, settings: dict[str, Any]) -> Any:
    detector = sh.load(path)
    if not isinstance(detector, sh.OutlierDetector):
        raise sh.exceptions.ParameterError(
            f"{path} holds {type(detector).__name__}, not an outlier detector. "
            "Save one with: sigmahat outliers FILE --save MODEL"
        )
    return detector.set_params(**({"fdr": None} | settings if settings else {}))
