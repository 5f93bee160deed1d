"""How fast a network nears its infinite-width kernel: distance, drift and prediction gap by width.

    uv run python experiments/widths.py [--out pinntk-out/widths]

Every width trains with one step size, so all cover the same time of gradient flow.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import linregress

import pinntk
from pinntk.report.style import PALETTE, panels, styled

WIDTHS = [2**k for k in range(5, 12)]
SEEDS = {1: 16, 2: 4}  # by depth
SETTINGS = {"terms.pde.points": 32, "training.steps": 300, "training.checkpoints": 2}
TITLES = {"distance": "Kernel distance", "drift": "Drift", "gap": "Prediction gap"}


def gap(result: pinntk.Result) -> float:
    """The final solution's distance from its prediction, over the predicted change."""
    real, predicted = result.arrays["solution"], result.arrays["solution_predicted_infinite"]
    return np.linalg.norm(real[-1] - predicted[-1]) / np.linalg.norm(predicted[-1] - predicted[0])


def measure(depth: int, out: Path) -> pd.DataFrame:
    study = pinntk.load_study("schroedinger", SETTINGS | {"network.depth": depth})
    step = 0.25 / pinntk.spectrum(study)["spectra"]["infinite"]["rates"][0]
    table = pinntk.sweep(
        study,
        {"network.width": WIDTHS},
        seeds=SEEDS[depth],
        overrides={"training.learning_rate": float(f"{step:.2g}")},
        out=out / f"depth-{depth}",
    )
    finished = table[table["status"] == "finished"]
    print(f"depth {depth}: {len(finished)} of {len(table)} runs finished, at step {step:.2g}")
    return finished.assign(gap=[gap(table.result(row)) for row in finished.index])


def draw(tables: dict[int, pd.DataFrame]) -> Figure:
    figure, axes = panels(len(TITLES), 3.1)
    for ax, (key, title) in zip(axes, TITLES.items(), strict=True):
        for colour, (depth, table) in zip(PALETTE, tables.items(), strict=False):
            fit = linregress(np.log(table["network.width"]), np.log(table[key]))
            slope = f"{fit.slope:.2f} ± {fit.stderr:.2f}"
            ends = table.groupby("network.width")[key].median().iloc[[0, -1]]
            print(f"{title}, depth {depth}: slope {slope}, medians {ends.round(4).to_dict()}")
            ax.loglog(table["network.width"], table[key], ".", color=colour, alpha=0.4)
            line = np.exp(fit.intercept) * np.array(WIDTHS) ** fit.slope
            ax.plot(WIDTHS, line, color=colour, label=f"depth {depth}: {slope.replace('-', '−')}")
        ax.set(title=title, xlabel="width")
        ax.legend(loc="lower left")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("pinntk-out/widths"))
    folder = parser.parse_args().out
    measured = {depth: measure(depth, folder) for depth in SEEDS}
    with styled():
        draw(measured).savefig(folder / "widths.png", dpi=110)
