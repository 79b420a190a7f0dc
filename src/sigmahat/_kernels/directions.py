"""Standardised rows along directions that were chosen before the rows were seen."""

from typing import TypeAlias

import numpy as np

from sigmahat._kernels.experts import State, improve_weights, observe, predict_next
from sigmahat._kernels.jit import kernel, reordering_kernel
from sigmahat._support.types import BoolArray, FloatArray, IntArray

# In rows: of the recent correlations among the directions.
CORRELATION_HALF_LIVES = np.array([20.0, 100.0])
_RATES = 1 - 0.5 ** (1 / CORRELATION_HALF_LIVES)
PRIOR_WEIGHT, _PRIOR_FORCE = 0.15, 3.0
_MOST_WEIGHT = 0.9  # of those together; the rest keeps the sum positive definite
CLIP = 4.0  # deviations, past which a value would decide a correlation alone
_LEAST_SQUARE = 1e-4  # so that a copied column leaves an inverse
_MOST_LEVEL_SHARE = 0.5  # of the hedged part of the market's variance
# Of the search for the safest portfolio, which takes some 50 steps.
_TOLERANCE, _MOST_STEPS = 1e-6, 500

# The data, indices and indptr of a sparse array.
Compressed: TypeAlias = tuple[FloatArray, IntArray, IntArray]
# members, vectors, values, residuals, safest: see `Basis`.
Directions: TypeAlias = tuple[IntArray, FloatArray, FloatArray, FloatArray, FloatArray]
# products, weights, normal_equations: see `Correlations`.
Recent: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]


@reordering_kernel
def track(
    Z: FloatArray,
    quoted: BoolArray,
    unseen: FloatArray,
    directions: Directions,
    market: State,
    trailing: State,
    safe: State,
    specific: State,
    recent: Recent,
) -> None:
    """Learn from each row's squares along the directions, and from what they leave.

    Squares are taken over the variance that the basis expects of them. The cells that
    were not `quoted` have been filled, and `unseen` is what `fill` returned.
    """
    members, vectors, values, residuals, safest = directions
    size = len(values)
    for t in range(len(Z)):
        z, known = Z[t][members], quoted[t][members]
        if not known.any():
            continue
        fell, share = (z * known).sum() < 0, known.mean()
        scores = z @ vectors
        squares = np.full(1 + len(trailing[0]), np.nan)
        first, rest = predict_next(market), predict_next(trailing)
        ratios = np.concatenate((first, rest))[:size]
        # Filling trusts a normal law, under which a lone wild quote moves the market.
        shown = (scores**2 + unseen[t]) / values + _LEAST_SQUARE
        squares[:size] = share * shown + (1 - share) * ratios
        observe(market, squares[:1], first, fell, 1.0)
        observe(trailing, squares[1:], rest, fell, 1.0)
        if safest.any():
            expected = predict_next(safe)
            square = share * (z @ safest) ** 2 + (1 - share) * expected
            observe(safe, square + _LEAST_SQUARE, expected, fell, 1.0)
        _correlate(recent, scores / np.sqrt(ratios * values))
        if len(residuals):
            left = (z - vectors @ scores) ** 2 / residuals + _LEAST_SQUARE
            squares = np.full(Z.shape[1], np.nan)
            squares[members] = np.where(known, left, np.nan)
            observe(specific, squares, predict_next(specific), fell, share)


@kernel
def fill(Z: FloatArray, directions: Directions) -> FloatArray:
    """Fill the members' gaps in place; return the scores' variance that they hide.

    The law is that of factors plus spherical noise, which is exact for a full basis.
    """
    members, vectors, values, residuals, _ = directions
    noise = residuals.mean() if len(residuals) else values.min() / 2
    prior = np.diag(1 + noise / np.maximum(values - noise, 1e-3 * noise))
    unseen = np.zeros((len(Z), len(values)))
    for t in range(len(Z)):
        z = Z[t][members]
        empty = np.isnan(z)
        if empty.all() or not empty.any():
            continue
        z[empty] = 0.0
        hidden = vectors[empty]
        overlap = hidden.T @ hidden
        posterior = np.linalg.inv(prior - overlap)
        Z[t][members[empty]] = hidden @ (posterior @ (z @ vectors))
        unseen[t] = ((overlap @ posterior) * overlap).sum(axis=1) + np.diag(overlap)
    return noise * unseen


@reordering_kernel
def _correlate(recent: Recent, scores: FloatArray) -> None:
    """Regress the products of unit `scores` on their recent correlations; add them."""
    products, weights, normal_equations = recent
    u = np.minimum(np.maximum(scores, -CLIP), CLIP)
    fast, slow = _off_diagonal(products[0]), _off_diagonal(products[1])
    ff = fs = ss = fu = su = 0.0
    for i in range(len(u)):
        for k in range(i):
            f, s, product = fast[i, k], slow[i, k], u[i] * u[k]
            ff, fs, ss = ff + f * f, fs + f * s, ss + s * s
            fu, su = fu + f * product, su + s * product
    normal_equations += np.array([[ff, fs, fu], [fs, ss, su]])
    improve_weights(weights, normal_equations, PRIOR_WEIGHT, _PRIOR_FORCE)
    for h in range(len(products)):
        for i in range(len(u)):
            for k in range(len(u)):
                products[h, i, k] += _RATES[h] * (u[i] * u[k] - products[h, i, k])


@kernel
def _off_diagonal(products: FloatArray) -> FloatArray:
    inverse = 1 / np.sqrt(np.diag(products) + _LEAST_SQUARE)
    correlations = np.empty_like(products)
    for i in range(len(products)):
        for k in range(len(products)):
            correlations[i, k] = products[i, k] * inverse[i] * inverse[k]
        correlations[i, i] = 0.0
    return correlations


@kernel
def correlation_ahead(recent: Recent, lasting: FloatArray) -> FloatArray:
    """Return the directions' correlation, if this share of each recent one lasts."""
    products, weights, _ = recent
    shares = weights * lasting / max(1.0, weights.sum() / _MOST_WEIGHT)
    correlation = np.eye(products.shape[1])
    for h in range(len(products)):
        correlation += shares[h] * _off_diagonal(products[h])
    return correlation


@kernel
def move_to_level(
    loadings: FloatArray, deviations: FloatArray, safest: FloatArray, needed: float
) -> float:
    """Return the deviation of a factor on which all assets load 1, and make it room.

    An optimiser hedges the market with the errors of the betas, so the `safest`
    portfolio has run more risk than it was told. No fully invested portfolio can hedge
    this factor, which brings that one's variance from the factors up to what is
    `needed`. As much is taken from the market's, in the standardised `loadings`.
    """
    exposures, market = safest @ loadings, deviations @ loadings / len(deviations)
    told, budget = exposures @ exposures, (safest / deviations).sum()
    if not (needed > told > 0 and budget > 0):
        return 0.0
    # Only from the part that this portfolio has hedged, so that its weights stay.
    hedged = market - exposures * (market @ exposures / told)
    variance = hedged @ hedged + 1e-300
    level = min((needed - told) / budget**2, _MOST_LEVEL_SHARE * variance)
    taken = (1 - np.sqrt(1 - level / variance)) * (loadings @ hedged) / variance
    for j in range(len(loadings)):
        for k in range(len(hedged)):
            loadings[j, k] -= taken[j] * hedged[k]
    return float(np.sqrt(level))


@reordering_kernel
def solve_linked(
    loadings: FloatArray, residual: Compressed, own: FloatArray, right: FloatArray
) -> FloatArray:
    """Solve with ``loadings @ loadings.T + residual``, by conjugate gradients.

    `own` is the diagonal of the residual. A step costs O(p), whereas a factor of
    scattered links fills in.
    """
    entries, columns, starts = residual
    solution, left = np.zeros(len(right)), right.copy()
    direction = left / own
    error = first = (left * direction).sum()
    for _ in range(_MOST_STEPS):
        image = loadings @ (direction @ loadings)
        for j in range(len(right)):
            for at in range(starts[j], starts[j + 1]):
                image[j] += entries[at] * direction[columns[at]]
        step, before, error = error / (direction @ image), error, 0.0
        for j in range(len(right)):
            solution[j] += step * direction[j]
            left[j] -= step * image[j]
            error += left[j] ** 2 / own[j]
        if error < _TOLERANCE**2 * first:
            break
        direction = left / own + error / before * direction
    return solution
