"""The accuracy tables of docs/methods/sparse-precision.md.

Run ``python -m benchmarks.accuracy_precision``.
"""

import numpy as np

import sigmahat as sh
from tests.networks import chain, draw, entropy_loss, random_graph, with_bad_cells


def f1_score(truth, estimate):
    true, found = np.triu(truth != 0, 1), np.triu(estimate != 0, 1)
    return 2 * (true & found).sum() / (true.sum() + found.sum())


def fits(model, samples):
    return [model.fit(X).precision_ for X in samples]


def criteria():
    print(
        "| Estimator | Graph | n x p | cv | ebic | stars |\n|---|---|---|--:|--:|--:|"
    )
    designs = [(chain, 120, 30), (chain, 60, 100), (random_graph, 500, 100)]
    for estimator in (sh.GraphicalLasso, sh.CLIME):
        for graph, n, p in designs:
            truth = graph(p)
            samples = [draw(truth, n, seed) for seed in range(10)]
            cells = [estimator.__name__, graph.__name__, f"{n} x {p}"]
            for criterion in ("cv", "ebic", "stars"):
                found = fits(estimator(criterion, n_jobs=1), samples)
                loss = np.mean([entropy_loss(truth, P) for P in found])
                cells.append(
                    f"{loss:.2f} ({np.mean([f1_score(truth, P) for P in found]):.2f})"
                )
            print(f"| {' | '.join(cells)} |", flush=True)


def bad_cells():
    print(
        "\n| Bad cells | alpha | Empirical | Pairwise | Ratio |\n|--:|---|--:|--:|--:|"
    )
    truth = chain(30)
    for share in (0, 0.03):
        samples = [with_bad_cells(draw(truth, 120, s), share, s) for s in range(30)]
        for alpha in (0.1, "auto"):
            models = [
                sh.GraphicalLasso(alpha, pilot=each, n_jobs=1)
                for each in (None, sh.Pairwise())
            ]
            plain, robust = (
                np.mean([entropy_loss(truth, P) for P in fits(model, samples)])
                for model in models
            )
            figures = f"{plain:.2f} | {robust:.2f} | {robust / plain:.2f}"
            print(f"| {share:.0%} | {alpha} | {figures} |")


if __name__ == "__main__":
    criteria()
    bad_cells()
