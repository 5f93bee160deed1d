"""An atlas of spectra by activation, depth and Fourier scale, with its ranking put to the test.

    uv run python experiments/atlas.py [--out pinntk-out/atlas]

Each variant changes one thing in a tanh network of two layers. `compare` ranks them without
training, and `sweep` then trains them by gradient descent at the automatic step.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pinntk
from pinntk.report.style import PALETTE, panels, styled

SEEDS = 3
COMMON = {
    "network.depth": 2,
    "network.width": 64,
    "network.scale_inputs": True,
    "network.fourier_features": 32,
    "training.steps": 1000,
    "training.checkpoints": 2,
}
PROBLEMS: dict[str, dict[str, Any]] = {
    "schroedinger": {"terms.pde.points": 64},
    "diffusion": {"terms.pde.points": 64},
    "wave": {
        "terms.pde.points": 128,
        "terms.shape.points": 16,
        "terms.rest.points": 16,
        "terms.ends.points": 32,
    },
}
VARIANTS: dict[str, dict[str, Any]] = {
    "tanh": {},
    "sin": {"network.activation": "sin"},
    "gelu": {"network.activation": "gelu"},
    "depth 1": {"network.depth": 1},
    "depth 4": {"network.depth": 4},
    **{f"Fourier {scale}": {"network.fourier_scales": [scale]} for scale in (0.1, 0.3, 1)},
}
PREDICTORS = ("held_out_loss", "finite_held_out_loss", "held_out_loss_from_network")


def measure(problem: str, out: Path) -> pd.DataFrame:
    studies = [
        pinntk.load_study(problem, COMMON | PROBLEMS[problem] | changes | {"title": name})
        for name, changes in VARIANTS.items()
    ]
    compared = pinntk.compare(studies, seeds=SEEDS, out=out / f"{problem}-compare")
    trained = pinntk.sweep(studies, seeds=SEEDS, out=out / f"{problem}-sweep")
    rates = [v["kernels"]["infinite"]["relative_rates"] for v in compared.summary["variants"]]
    table = compared.assign(rates=rates).set_index("study")
    table["real"] = (
        trained.fillna({"held_out_loss": np.inf}).groupby("study")["held_out_loss"].median()
    )
    table["drift"] = trained.groupby("study")["drift"].median()
    table["real_ranking"] = table["real"].rank()
    print(f"\n{problem}: {(trained['status'] == 'finished').sum()} of {len(trained)} runs finished")
    shown = ["ranking", "real_ranking", *PREDICTORS, "real", "drift", "decay_exponent"]
    print(table[shown].to_string(float_format="{:.3g}".format))
    for key in PREDICTORS:
        print(f"rank correlation of {key}: {table[key].corr(table['real'], 'spearman'):.2f}")
    return table


def draw(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(2 * len(tables), 3.1, len(tables))
    colours = ["black", *PALETTE, "0.55"]
    for column, (problem, table) in enumerate(tables.items()):
        spectra, check = axes[column], axes[len(tables) + column]
        for name, colour in zip(VARIANTS, colours, strict=True):
            row, dashes = table.loc[name], "--" if name.startswith("Fourier") else "-"
            modes = np.arange(1, len(row["rates"]) + 1)
            spectra.loglog(modes, row["rates"], dashes, color=colour, label=name)
            check.loglog(row["held_out_loss"], row["real"], "o", color=colour)
        spectra.set(title=problem, xlabel="mode", ylabel="rate / largest")
        if column:
            check.sharex(axes[len(tables)])
        check.set(xlabel="predicted held-out loss, relative", ylabel="real held-out loss")
    scores = pd.concat(table["held_out_loss"] for table in tables.values())
    axes[len(tables)].set_xlim(scores.min() / 2, scores.max() * 2)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=8)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("pinntk-out/atlas"))
    folder = parser.parse_args().out
    measured = {problem: measure(problem, folder) for problem in PROBLEMS}
    with styled():
        draw(measured).savefig(folder / "atlas.png", dpi=110)
