"""``sigmahat study``: a published experiment, run again."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from sigmahat.cli.outputs import Output
from sigmahat.cli.terminal import aligned, section, show

if TYPE_CHECKING:
    from sigmahat.study.published import Panel, Rerun

_STUDY = Parameter(group=Group("Study", sort_key=0))


def study(
    name: Annotated[str | None, _STUDY] = None,
    *,
    quick: Annotated[bool, _STUDY] = False,
    replications: Annotated[int | None, _STUDY] = None,
    seed: Annotated[int, _STUDY] = 0,
    jobs: Annotated[int | None, _STUDY] = None,
    output: Output = Output(),
) -> None:
    """Run a published experiment again, into a table and a figure.

    With --out, an interrupted study resumes when the command is repeated.

    Example: sigmahat study shape-bias --quick --out results

    Parameters
    ----------
    name
        The study. Leave it out for a list.
    quick
        Run a small part, in seconds.
    replications
        How many to run of each design.
    seed
        The same seed gives the same figures, on any number of processes.
    jobs
        The number of processes; by default, one a core.
    """
    from sigmahat.io.tables.writing import to_json, write_records
    from sigmahat.study import STUDIES, rerun

    if name is None:
        titles = {key: each.title for key, each in STUDIES.items()}
        if output.json:
            print(to_json({"studies": titles}), end="")
        else:
            show(aligned(["name", "study"], titles.items()))
        return
    results = output.claim("table.csv", "records.csv", "figure.png", inputs=[])
    checkpoints = results.folder and results.folder / "unfinished"
    found = rerun(
        name,
        quick=quick,
        n_replications=replications,
        random_state=seed,
        n_jobs=jobs,
        checkpoints=checkpoints,
    )
    results.deliver(
        lines=_lines(found),
        summary={
            "study": found.study.title,
            "findings": found.findings,
            "table": found.table,
        },
        files={
            "table.csv": partial(write_records, fields=found.table),
            "records.csv": partial(write_records, fields=found.records),
            "figure.png": partial(_write_figure, found),
        },
    )
    if checkpoints:
        for file in checkpoints.glob(f"{name}-?.jsonl"):
            file.unlink()
        with suppress(OSError):  # it may hold another study's
            checkpoints.rmdir()


def _lines(found: "Rerun") -> list[str]:
    about = found.study
    key = "Each cell is a mean ± its standard error, with any published figure in []."
    lines = [
        *section("Study", [about.title, about.ours]),
        *section("Claim", [about.claim]),
    ]
    lines += section("Results", [key])
    for panel in found.panels():
        lines += ["", f"{panel.title}: {panel.loss}", *_tabulate(panel)]
    failures = found.failures.group_by("estimator", "error", maintain_order=True).len()
    failed = [
        f"{name}, {count} times. {error}" for name, error, count in failures.rows()
    ]
    return [*lines, "", *section("Found", found.findings), *section("Failed", failed)]


def _tabulate(panel: "Panel") -> list[str]:
    """Lay a panel out with the longer of its two sides running down."""
    down, across = panel.x, "estimator"
    if panel.table[across].n_unique() > panel.table[down].n_unique():
        down, across = across, down
    heads = [str(head) for head in panel.table[across].unique(maintain_order=True)]
    heads = [f"{across} = {head}" for head in heads] if across == panel.x else heads
    rows = [
        [label, *map(_cell, cells.iter_rows(named=True))]
        for (label,), cells in panel.table.group_by(down, maintain_order=True)
    ]
    return aligned([down, *heads], rows)


def _cell(row: dict[str, Any]) -> str:
    if row["mean"] is None:
        return "failed"
    error = "" if row["standard_error"] is None else f" ± {row['standard_error']:.2g}"
    printed = "" if row["published"] is None else f" [{row['published']:.3g}]"
    return f"{row['mean']:.3g}{error}{printed}"


def _write_figure(found: "Rerun", path: Path) -> None:
    from sigmahat.plots.studies import study_figure

    study_figure(found).savefig(path, format="png", dpi=110)
