"""A network laid out on a circle, with linked columns side by side, and its meaning."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array, csr_array, triu

from sigmahat._display.correlations import clustered_order
from sigmahat._support.types import FloatArray, IntArray


class Ring(NamedTuple):
    """Some `nodes` on the unit circle, and the strongest of a `total` of edges.

    `chords` has shape (k, points, 2), and `weights` their partial correlations.
    """

    nodes: IntArray
    angles: FloatArray
    places: FloatArray
    chords: FloatArray
    weights: FloatArray
    total: int

    @classmethod
    def of(cls, partial: csr_array, n_nodes: int, n_edges: int) -> Self:
        """Take edges, strongest first, up to either limit. There must be one."""
        edges = triu(partial, format="coo")
        ends, weights = _strongest(edges, n_nodes, n_edges)
        nodes, links = np.unique(ends, return_inverse=True)
        links = links.reshape(ends.shape)
        similarity = np.abs(partial[nodes][:, nodes].toarray())
        angles = 2 * np.pi / len(nodes) * np.argsort(clustered_order(similarity))
        places = np.column_stack([np.cos(angles), np.sin(angles)])
        chords = _chords(places[links[:, 0]], places[links[:, 1]])
        return cls(nodes, np.degrees(angles), places, chords, weights, edges.nnz)

    @property
    def widths(self) -> FloatArray:
        """Of the chords, in points."""
        return 0.3 + 2.5 * np.abs(self.weights / self.weights[0])


def meaning(model: Any, n_edges: int) -> str:
    """Say how far the edges, or their absence, can be believed."""
    tested = hasattr(model, "fdr")
    unrelated = "That does not show the columns to be unrelated"
    if tested and n_edges:
        return (
            f"On average, at most {100 * model.fdr:g}% of such edges are false. A pair "
            "with no edge may still be related, too weakly to tell."
        )
    if not n_edges and any(note.kind == "constant_sum" for note in model.notes_):
        return f"Shares of a total have no edges, and no other pair has. {unrelated}."
    if tested:
        return (
            f"No pair stood out from chance. {unrelated}: the rows may be too few, or "
            "common factors may spread the links thinly. A larger --fdr admits more."
        )
    instead = "For edges with an error rate, leave out --method, --alpha and --gamma."
    if not n_edges:
        return f"The penalty removed every edge. {unrelated}. {instead}"
    if model.tuning_ is not None and model.tuning_.criterion == "cv":
        return (
            "This penalty gives an accurate matrix, not a true network: often half or "
            f"more of its edges are false, and their sizes are shrunk. {instead}"
        )
    return (
        "A penalty chose these edges, so the share that is false is unknown, and "
        f"their sizes are shrunk. {instead}"
    )


def _strongest(
    edges: coo_array, n_nodes: int, n_edges: int
) -> tuple[IntArray, FloatArray]:
    """Return the ends and weights of the strongest edges, within both limits."""
    order = np.argsort(-np.abs(edges.data), kind="stable")[:n_edges]
    ends = np.column_stack([edges.row[order], edges.col[order]])
    arrivals = np.sort(np.unique(ends, return_index=True)[1]) // 2
    count = arrivals[n_nodes] if len(arrivals) > n_nodes else len(ends)
    return ends[:count], edges.data[order[:count]]


def _chords(starts: FloatArray, ends: FloatArray) -> FloatArray:
    """Return parabolas that bend towards the centre, the long ones most."""
    middles = (starts + ends) / 2
    pulls = middles * 0.75 * (middles**2).sum(axis=1, keepdims=True)
    t = np.linspace(0, 1, 20)[:, None]
    weights = np.hstack([(1 - t) ** 2, 2 * t * (1 - t), t**2])
    return weights @ np.stack([starts, pulls, ends], axis=1)
