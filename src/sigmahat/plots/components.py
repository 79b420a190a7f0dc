"""The outlier map of principal components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sigmahat._support.types import TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.plots import style
from sigmahat.transformers.components import PrincipalComponents

_MOST_NAMED = 5


def outlier_map(model: Any, X: TableLike, ax: Axes | None = None) -> Axes:
    """Draw each row's distance from the components against its distance within them.

    Rows at the right follow the pattern of the others, but go far. Rows at the top
    break it. The furthest are named.

    Parameters
    ----------
    model : fitted PrincipalComponents
    X : table
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    if not isinstance(model, PrincipalComponents):
        raise ParameterError(
            "Expected components, such as PrincipalComponents().fit(X), but got "
            f"{type(model).__name__}."
        )
    with model._applying(X) as (values, labels):
        x, y = model._distances(values)
    ax = style.prepare(ax, "Outlier map", "Score distance", "Orthogonal distance")
    right, top = x > model.score_limit_, y > model.orthogonal_limit_
    for rows, label, marker, colour in [
        (~right & ~top & ~np.isnan(x), "Ordinary", "o", style.BLUE),
        (right & ~top, "Far along", "s", style.GREEN),
        (~right & top, "Far from", "^", style.ORANGE),
        (right & top, "Both", "D", style.RED),
    ]:
        if rows.any():
            style.dots(ax, x[rows], y[rows], label=label, marker=marker, color=colour)
    ax.axvline(model.score_limit_, **style.GUIDE)
    ax.axhline(model.orthogonal_limit_, **style.GUIDE)
    excess = np.fmax(x / model.score_limit_, y / (model.orthogonal_limit_ or np.inf))
    furthest = np.argsort(-excess)[: min(_MOST_NAMED, (right | top).sum())]
    names = style.literals(labels.row_names(furthest))
    for row, name in zip(furthest, names, strict=True):
        place = x[row], y[row]
        offset: dict[str, Any] = {"xytext": (5, 0), "textcoords": "offset points"}
        ax.annotate(name, place, va="center", size="small", **offset)
    ax.margins(0.08)
    style.legend(ax)
    return ax
