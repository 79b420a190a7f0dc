"""The figure of a published study: a panel for each loss and setting."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sigmahat.plots import style

if TYPE_CHECKING:
    from sigmahat.study.published import Panel, Rerun

_PANEL_INCHES = 4.6, 4.2


def study_figure(rerun: "Rerun") -> Figure:
    """Draw the result of `sigmahat.study.rerun` as a new figure.

    Bars are two standard errors each way, and crosses the published figures. Infinite
    losses and failures leave gaps.

    Returns
    -------
    matplotlib.figure.Figure
    """
    panels = list(rerun.panels())
    across = len(panels) if len(panels) < 3 else 2 if len(panels) == 4 else 3
    down = math.ceil(len(panels) / across)
    size = max(across, 1.5) * _PANEL_INCHES[0], down * _PANEL_INCHES[1]
    figure = Figure(size, layout="constrained")
    figure.suptitle(rerun.study.title)
    for place, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(down, across, place), panel)
    return figure


def _draw(ax: Axes, panel: "Panel") -> None:
    style.prepare(ax, panel.title, panel.x, panel.loss)
    finite = panel.table["mean"].replace([math.inf, -math.inf], None)
    table = panel.table.with_columns(finite)
    groups = table.group_by("estimator", maintain_order=True)
    for k, ((name,), rows) in enumerate(groups):
        x, look = rows[panel.x].to_list(), style.series(k)
        means, errors = rows["mean"].to_numpy(), rows["standard_error"].to_numpy()
        ax.errorbar(x, means, 2 * errors, marker=".", label=name, **look)
        ax.plot(x, rows["published"].to_numpy(), "x", color=look["color"])
    if table["published"].count():
        ax.plot([], [], "x", color=style.INK, label="published")
    if panel.log_scale:
        style.log_scale(ax, "y", np.asarray(table["mean"].drop_nulls()))
    style.legend(ax)
