"""Pictures of a covariance: heat maps, its spectrum, and tolerance ellipses."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from sigmahat._data.labels import Labels
from sigmahat._display.correlations import (
    ROUNDING,
    Correlations,
    Fit,
    clustered_order,
    is_ordered,
)
from sigmahat._support.checks import check_integer, check_number, check_rows
from sigmahat._support.notes import counted
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.estimators.robust.reweighting import chi2_quantile
from sigmahat.exceptions import ParameterError
from sigmahat.matrix.scatter import leading_eigenpairs
from sigmahat.plots import style

_MOST_NUMBERED = 8


def correlation(
    model: Any,
    ax: Axes | None = None,
    *,
    columns: Any = None,
    cluster: bool | None = None,
) -> Axes:
    """Draw a heat map of a model's correlations, with similar columns together.

    Parameters
    ----------
    model : fitted covariance estimator
        Any fitted object with ``covariance_`` serves.
    ax : matplotlib.axes.Axes, optional
        None opens a new pyplot figure, as it does for every plot.
    columns : sequence of labels or positions, optional
        None is all of them, or 500 evenly spaced ones if there are more. Only
        their entries are read. Constant columns are left out.
    cluster : bool, optional
        False keeps the order. So does None, if neighbouring columns are much alike,
        as times and wavelengths are.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    fit = Fit.of(model)
    shown = fit.correlations(columns)
    return _heat_map(ax, "Correlations", shown, fit.labels, cluster, 1.0)


def residual_correlation(
    model: Any,
    ax: Axes | None = None,
    *,
    n_factors: int | None = None,
    columns: Any = None,
    cluster: bool | None = None,
) -> Axes:
    """Draw a heat map of the correlations that common factors leave unexplained.

    Parameters
    ----------
    n_factors : int, optional
        Remove so many principal components from the correlations shown. None takes
        a factor model's own ``residual_``, or else ``n_factors_``, or else 1.
    model, ax, columns, cluster
        As for `correlation`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    fit = Fit.of(model)
    if n_factors is None and hasattr(model, "residual_"):
        n_factors = model.loadings_.shape[1]
        shown = replace(fit, scatter=model.residual_).correlations(columns)
    else:
        shown = fit.correlations(columns)
        most = len(shown.columns) - 1
        if n_factors is None:
            n_factors = min(getattr(model, "n_factors_", 1), most)
        count = check_integer("n_factors", n_factors, minimum=0, maximum=most)
        shown = _less_components(shown, count)
    sizes = np.abs(np.triu(shown.matrix, 1))
    limit = float(np.clip(np.ceil(10 * np.quantile(sizes, 0.998)) / 10, 0.1, 1))
    title = f"Correlations left after {counted(n_factors, 'factor')}"
    return _heat_map(ax, title, shown, fit.labels, cluster, limit)


def spectrum(
    model: Any, X: TableLike = None, ax: Axes | None = None, *, columns: Any = None
) -> Axes:
    """Draw the eigenvalues of a model's correlations beside those of the sample.

    Parameters
    ----------
    X : table, optional
        The data, for the spectrum before shrinkage. With empty cells it is that of
        the pairwise-complete correlations. The legend counts the eigenvalues that
        are not positive, which a logarithmic axis cannot show.
    model, ax, columns
        As for `correlation`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    fit = Fit.of(model)
    shown = fit.correlations(columns)
    spectra = shown.spectra(None if X is None else fit.read(X)[0])
    x = f"Rank, among {shown.scope}"
    ax = style.prepare(ax, "Spectrum of the correlations", x, "Eigenvalue")
    drawn = [np.array([0.5, 2.0])]
    for k, (name, positive) in enumerate(spectra.items()):
        drawn.append(positive)
        marked = slice(None if len(shown.columns) <= style.MOST_NAMED else 5)
        ranks = np.arange(1, len(positive) + 1)
        look = style.series(k)
        look.update(marker="os"[k], markersize=3.5)
        ax.plot(ranks, positive, label=name, markevery=marked, **look)
    style.log_scale(ax, "y", np.concatenate(drawn))
    ax.locator_params("x", integer=True)
    style.legend(ax)
    return ax


def ellipses(
    model: Any,
    X: TableLike,
    ax: Axes | None = None,
    *,
    columns: Any = None,
    coverage: float = 0.975,
) -> Axes:
    """Draw two columns with the tolerance ellipses of a model and of the sample.

    Parameters
    ----------
    X : table
        Rows that lack either column are left out.
    columns : pair of labels or positions, optional
        None takes the most correlated pair.
    coverage : float, default=0.975
        The share of normal rows that an ellipse would hold.
    model, ax
        As for `correlation`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    coverage = check_number("coverage", coverage, 0, 1, ends="()")
    radius = chi2_quantile(2, coverage) ** 0.5
    fit = Fit.of(model)
    values, labels = fit.read(X)
    if columns is None:
        shown = fit.correlations()
        pair = np.unique(shown.columns[list(shown.strongest())])
    else:
        pair = fit.positions(columns)
    if len(pair) != 2:
        raise ParameterError(f"An ellipse takes two varying columns, not {len(pair)}.")
    points = values[:, pair][~np.isnan(values[:, pair]).any(axis=1)]
    check_rows(points, 2, "An ellipse", "Choose columns that share more rows.")
    centre = points.mean(axis=0) if fit.location is None else fit.location[pair]
    x, y = style.literals(labels.column_names(pair), 50)
    ax = style.prepare(ax, f"{100 * coverage:g}% tolerance ellipses", x, y)
    style.dots(ax, *points.T, color=style.GREY)
    sample = _outline(points.mean(axis=0), np.cov(points.T), radius)
    estimate = _outline(centre, fit.scatter.block(pair, pair), radius)
    ax.plot(*sample, label="Sample", **style.series(1))
    ax.plot(*estimate, label="Estimate", **style.series(0))
    style.legend(ax)
    return ax


def _outline(centre: FloatArray, covariance: FloatArray, radius: float) -> FloatArray:
    """Trace an ellipse as two waves out of phase, which no choice of units upsets."""
    scales = np.sqrt(covariance.diagonal())
    phase = np.arccos(np.clip(covariance[0, 1] / (scales.prod() or 1), -1, 1))
    waves = np.cos(np.linspace(0, 2 * np.pi, 121) + np.array([[0], [phase]]))
    return centre[:, None] + radius * scales[:, None] * waves


def _less_components(shown: Correlations, count: int) -> Correlations:
    values, vectors = leading_eigenpairs(shown.matrix, count)
    left = shown.matrix - vectors * values @ vectors.T
    scales = np.sqrt(np.where(left.diagonal() > ROUNDING, left.diagonal(), np.inf))
    return replace(shown, matrix=left / np.outer(scales, scales))


def _heat_map(
    ax: Axes | None,
    title: str,
    shown: Correlations,
    labels: Labels,
    cluster: bool | None,
    limit: float,
) -> Axes:
    size = len(shown.columns)
    cluster = not is_ordered(shown.matrix) if cluster is None else cluster
    order = clustered_order(shown.matrix) if cluster else np.arange(size)
    matrix = shown.matrix[np.ix_(order, order)]
    ax = style.prepare(ax, title, shown.scope.capitalize() + ", clustered" * cluster)
    # Steps are easier to read off than a gradient, and compress far better.
    colours = colormaps["RdBu_r"].resampled(21)
    image = ax.imshow(matrix, colours, vmin=-limit, vmax=limit, interpolation="none")
    bar = ax.inset_axes((1.03, 0, 0.035, 1))
    ax.figure.colorbar(
        image,
        bar,
        ticks=np.linspace(-limit, limit, 5),
        format="{x:.2g}",
        extend="both" if limit < 1 else "neither",
    )
    bar.spines[:].set_visible(False)
    ax.spines[:].set_visible(False)
    for axis in ax.xaxis, ax.yaxis:
        names = labels.column_names(shown.columns[order])
        if cluster or size <= style.MOST_NAMED:
            style.name_ticks(axis, names)
        else:
            style.row_ticks(axis, Labels(names), size)
    if size <= _MOST_NUMBERED:
        for (i, j), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 * limit else style.INK
            ax.text(j, i, f"{value:z.2f}", c=colour, ha="center", va="center", size=8)
    return ax
