"""How each architecture nears its limit kernel as it widens, and how far its kernel then moves.

    uv run python experiments/limits.py [--out pinntk-out/limits]

Each network has two hidden layers, and is trained by gradient descent on 22 residuals of a Poisson
problem in a square. All widths of an architecture take the same step, so they cover the same time.
"""

from typing import Any

import cases
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pinntk
from pinntk.report.style import PALETTE, panels, styled

WIDTHS = 64, 256, 1024
SEEDS = 6
STUDY = {
    "domain": {"x": [-1, 1], "y": [-1, 1]},
    "terms": {
        "pde": {"equation": "-laplace(u) = 20*sin(2*x + y)", "points": 14},
        "walls": {"equation": "u = x*y", "on": "boundary", "points": 8},
    },
    "training": {"steps": 50, "checkpoints": 2},
}
NETWORKS: dict[str, dict[str, Any]] = {
    "modified": {"architecture": "modified"},
    "kan": {"architecture": "kan"},
    "partition": {"architecture": "partition", "subdomains": 2},
    "random features": {"architecture": "random-features"},
    "separable, rank = width": {"architecture": "separable"},
    "separable, rank 4": {"architecture": "separable", "rank": 4},
}
TITLES = {"distance": "Distance from the limit", "drift": "Drift in training"}


def measure(name: str) -> list[cases.Row]:
    network = NETWORKS[name] | {"depth": 2}
    study = pinntk.load_study(STUDY | {"network": network})
    step = 0.1 / float(np.linalg.norm(_weighted(pinntk.kernel_matrix(study)), 2))
    rows = []
    for width in WIDTHS:
        sizes = {"network.width": width} | ({"network.rank": width} if "=" in name else {})
        overrides = sizes | {"training.learning_rate": step}
        table = pinntk.sweep(study, seeds=SEEDS, overrides=overrides)
        rows += table[["status", *TITLES]].assign(width=width).to_dict("records")
    return rows


def _weighted(matrix: Any) -> np.ndarray:
    """The matrix whose eigenvalues are the rates."""
    counts = [term["points"] for term in STUDY["terms"].values()]
    roots = np.repeat(counts, counts) ** -0.5
    return 2 * roots[:, None] * np.asarray(matrix) * roots


def draw(runs: pd.DataFrame) -> Figure:
    figure, axes = panels(len(TITLES), 3.4)
    for ax, (key, title) in zip(axes, TITLES.items(), strict=True):
        for colour, (name, own) in zip(PALETTE, runs.groupby("case", sort=False), strict=False):
            medians = own.groupby("width")[key].median()
            print(f"{title}, {name}: {medians.round(4).to_dict()}", end="")
            if medians.min() > 1e-9:  # random features do not drift at all
                slope = np.polyfit(np.log(own.width), np.log(own[key]), 1)[0]
                print(f", slope {slope:.2f}", end="")
                ax.loglog(own.width, own[key], ".", color=colour, alpha=0.3)
                ax.loglog(medians, color=colour, label=name)
            print()
        ax.set(title=title, xlabel="width")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


if __name__ == "__main__":
    options = cases.parser(__doc__, "limits").parse_args()
    results = cases.measured(measure, NETWORKS, options)
    finished = results[results.status == "finished"]
    print(f"{len(finished)} of {len(results)} runs finished")
    with styled():
        draw(finished).savefig(options.out / "limits.png", dpi=110)
