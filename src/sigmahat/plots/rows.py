"""Pictures of how far each row lies from the others."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats

from sigmahat._core.base import estimate_with
from sigmahat._display.distances import Heights, quantiles, read_for
from sigmahat._display.names import width
from sigmahat._support.types import BoolArray, FloatArray, TableLike
from sigmahat.estimators.pilot import Empirical
from sigmahat.estimators.robust.reweighting import chi2_quantile
from sigmahat.exceptions import InputError
from sigmahat.outliers.detector import OutlierDetector
from sigmahat.outliers.flags import Flags
from sigmahat.outliers.rows.model import observed_shares
from sigmahat.plots import style

_MOST_POINTED_OUT = 8
_MOST_BOXES = 200


def distances(
    detector: Any, X: TableLike = None, ax: Axes | None = None, *, groups: Any = None
) -> Axes:
    """Draw each row's distance in the order of the table, and name the furthest.

    Distances are not squared. A row with empty cells is drawn where a complete row
    with its p-value would be. An infinite distance is drawn at the top.

    Parameters
    ----------
    detector : fitted OutlierDetector
    X : table, optional
        New rows. None means the fitted table.
    ax : matplotlib.axes.Axes, optional
    groups : sequence of length n, optional
        The known group of each row of `X`, if the detector was fitted with groups.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    flags = Flags.of(detector, X, groups=groups)
    ax = style.prepare(ax, "Distance of each row", y="Distance")
    y = _heights(ax, flags.distances, flags.limit)
    x = np.arange(len(y), dtype=float)
    _draw_rows(ax, x, y, flags.flagged)
    ax.axhline(flags.limit, label="Limit", **style.GUIDE)
    ax.margins(x=0.02, y=0.1)
    _point_out(ax, x, y, flags)
    ax.set_xlabel(style.row_ticks(ax.xaxis, flags.labels, len(x)))
    style.legend(ax)
    return ax


def distance_box(
    detector: Any, X: TableLike = None, ax: Axes | None = None, *, groups: Any = None
) -> Axes:
    """Draw a box plot of the distances, with far and flagged rows as points.

    Parameters
    ----------
    groups : sequence of length n, optional
        A label for each row, such as its year or batch: each gets its own box.
        For a detector that was fitted with groups, give those.
    detector, X, ax
        As for `distances`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    flags = Flags.of(detector, X, groups=groups if _has_groups(detector) else None)
    n = len(flags.flagged)
    groups = np.full(n, "All rows") if groups is None else np.asarray(groups)
    if groups.shape != (n,):
        raise InputError(
            f"groups has shape {groups.shape}. Give one label for each of the {n} rows."
        )
    sortable = groups.astype(str) if groups.dtype == object else groups
    names, group = np.unique(sortable, return_inverse=True)
    if len(names) > _MOST_BOXES:
        raise InputError(
            f"There are {len(names):,} groups. Merge them into {_MOST_BOXES} or fewer."
        )
    ax = style.prepare(ax, "Spread of the distances", y="Distance")
    y = _heights(ax, flags.distances, flags.limit)
    boxes = boxplot_stats([y[(group == k) & ~np.isnan(y)] for k in range(len(names))])
    median = {"color": style.BLUE, "linewidth": 2}
    ax.bxp(boxes, range(len(names)), widths=0.4, showfliers=False, medianprops=median)
    low, high = np.array([(box["whislo"], box["whishi"]) for box in boxes])[group].T
    apart = flags.flagged | (y < low) | (y > high)
    _draw_rows(ax, group[apart] * 1.0, y[apart], flags.flagged[apart])
    ax.axhline(flags.limit, label="Limit", **style.GUIDE)
    style.name_ticks(ax.xaxis, list(names))
    style.legend(ax)
    return ax


def distance_qq(
    detector: Any, X: TableLike = None, ax: Axes | None = None, *, groups: Any = None
) -> Axes:
    """Draw the sorted distances against those that the detector's law expects.

    Ordinary rows follow the diagonal, and outliers rise above it at the right.
    The arguments are those of `distances`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    flags = Flags.of(detector, X, groups=groups)
    title = "Distances against their law"
    ax = style.prepare(ax, title, "Expected distance", "Observed distance")
    y = _heights(ax, flags.distances, flags.limit)
    rows, x = quantiles(flags, Heights(y, is_log := ax.get_yscale() == "log"))
    if is_log:
        style.log_scale(ax, "x", np.append(x, flags.limit))
    _draw_rows(ax, x, y[rows], flags.flagged[rows])
    ax.plot(x[::-1], x[::-1], label="As expected", **style.GUIDE)
    style.legend(ax)
    return ax


def robust_against_classical(
    model: Any, X: TableLike, ax: Axes | None = None, *, groups: Any = None
) -> Axes:
    """Draw each row's robust distance against its classical one.

    Outliers inflate the sample covariance and hide behind it: those at the top left
    are the ones that it misses. This needs more rows than columns.

    Parameters
    ----------
    model : fitted OutlierDetector or covariance estimator
        A detector brings its own limit. Other limits are the 97.5% point of the
        chi-square law, for which rows with empty cells are scaled up.
    X : table
    ax : matplotlib.axes.Axes, optional
    groups : sequence of length n, optional
        The known group of each row of `X`, if the detector was fitted with groups.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    values, labels = read_for(model, X)
    share, limit = observed_shares(values), chi2_quantile(values.shape[1], 0.975) ** 0.5
    with labels.naming_errors():
        classical = estimate_with(Empirical(), values).squared_distances(values)
    if isinstance(model, OutlierDetector):
        flags = Flags.of(model, X, groups=groups)
        robust, flagged, bound = flags.distances, flags.flagged, flags.limit
    else:
        robust = np.sqrt(model.mahalanobis(X) / share)
        flagged, bound = robust > limit, limit
    title = "Robust against classical distance"
    ax = style.prepare(ax, title, "Classical distance", "Robust distance")
    _draw_rows(ax, np.sqrt(classical / share), _heights(ax, robust, bound), flagged)
    ax.axhline(bound, label="Limits", **style.GUIDE)
    ax.axvline(limit, **style.GUIDE)
    style.legend(ax)
    return ax


def _has_groups(detector: Any) -> bool:
    scorer = getattr(detector, "_scorer_", None)
    return scorer is not None and scorer.layout.groups is not None


def _heights(ax: Axes, distances: FloatArray, limit: float) -> FloatArray:
    """Choose the scale of the y axis, and return distances that it can show."""
    heights, is_log = Heights.of(distances, limit)
    if is_log:
        style.log_scale(ax, "y", np.append(heights[~np.isnan(heights)], limit))
    return heights


def _draw_rows(ax: Axes, x: FloatArray, y: FloatArray, flagged: BoolArray) -> None:
    if not np.isnan(y[~flagged]).all():
        style.dots(ax, x[~flagged], y[~flagged], alpha=0.6, label="Not flagged")
    if flagged.any():
        size = 5.5 if flagged.sum() < 500 else 3
        look = {"marker": "^", "color": style.RED, "markersize": size}
        style.dots(ax, x[flagged], y[flagged], label="Flagged", **look)


def _point_out(ax: Axes, x: FloatArray, y: FloatArray, flags: Flags) -> None:
    """Name the furthest rows, but for those whose names would collide."""
    rows = flags.worst[:_MOST_POINTED_OUT]
    ax.autoscale_view()
    inches = ax.transData.transform(np.column_stack([x[rows], y[rows]])) / ax.figure.dpi
    taken: list[FloatArray] = []
    texts = style.literals(flags.labels.row_names(rows))
    for row, place, text in zip(rows, inches, texts, strict=True):
        room = style.LETTER * width(text) + 0.1, 0.14
        if all((np.abs(place - other) > room).any() for other in taken):
            taken.append(place)
            left = x[row] > 0.85 * len(x)
            ax.annotate(
                text,
                (x[row], y[row]),
                (-5 if left else 5, 0),
                textcoords="offset points",
                ha="right" if left else "left",
                va="center",
                size="small",
            )
