"""Figures of the optimiser's kernel, and of the forecast that it gives."""

import itertools
from typing import Any

import numpy as np

from pinntk.report.style import KERNEL_COLOURS, PALETTE, Drawn, literal, panels
from pinntk.report.words import TRAINING_JOBS
from pinntk.results.files import Stored

_BINS = 400


def forecast(result: Stored) -> Drawn | None:
    """The real loss along training, beside its forecast and that forecast's range."""
    found = result.summary.get("forecast")
    if result["job"] not in TRAINING_JOBS or not found or len(found["steps"]) < 2:
        return None
    figure, (ax,) = panels(1, 3.3, wide=True)
    history = result.arrays["loss_history"]
    colour = KERNEL_COLOURS["optimizer"]
    parts = np.array_split(np.arange(len(history)), min(_BINS, len(history)))
    middles = [part.mean() for part in parts]
    least, usual, most = np.transpose([np.quantile(history[part], [0, 0.5, 1]) for part in parts])
    ax.fill_between(middles, least, most, color="0.85", linewidth=0)
    ax.plot(middles, usual, color="black", linewidth=1, label="real network")
    steps = found["steps"]
    loss = np.array(found["loss"], float)
    low, high = np.array(found["loss_range"], float)
    ax.fill_between(steps, low, high, color=colour, alpha=0.3, linewidth=0, label="its range")
    ax.plot(steps, loss, "--", color=colour, label="forecast")
    ax.axvline(found["from_step"], color="0.5", linestyle=":", label="end of the pilot")
    stages = result["training"]["stages"]
    for before, stage in itertools.pairwise(stages[:12]):
        ax.axvline(before["last_step"], color="0.8", linewidth=0.8, zorder=0)
        place: Any = {
            "transform": ax.get_xaxis_transform(),
            "rotation": 90,
            "va": "bottom",
            "ha": "right",
        }
        ax.text(before["last_step"], 0.02, literal(f"then {stage['label']}"), size=9, **place)
    shown = np.concatenate([least, loss])
    if shown.max() > 0:
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(shown[shown > 0].min() / 30, np.nanmin([*low, *shown]) / 2))
    ax.set(xlabel="step", ylabel="total loss", xlim=(0, max(steps[-1], len(history) - 1)))
    handles, labels = ax.get_legend_handles_labels()
    order = (0, 2, 1, 3)
    figure.legend(
        [handles[k] for k in order],
        [labels[k] for k in order],
        loc="outside upper right",
        ncols=4 if figure.get_figwidth() > 5 else 2,
    )
    return Drawn(
        figure,
        "Look for the real loss leaving the range: below it, the network has left its kernel. "
        f"The forecast is made from the pilot alone. {' '.join(found['assumptions'])}",
    )


def rates(result: Stored) -> Drawn | None:
    """The rates of the run's optimiser, beside those of other optimisers on the same network."""
    own = result.summary.get("spectra", {}).get("optimizer")
    if not (own and own.get("beside")):
        return None
    beside = own["beside"]
    figure, (curves, counts) = panels(2, 3.3)
    steps = max(result["training"]["steps"][-1], 1)
    for colour, (k, found) in zip(itertools.cycle(PALETTE), enumerate(beside.values())):
        values = np.array(found["rates"], float)
        is_own = found["from"] == "this run"
        width = 2.6 if is_own else 1.4
        label = f"{found['label']} (this run)" if is_own else found["label"]
        curves.plot(np.arange(1, len(values) + 1), values, color=colour, lw=width, label=label)
        counts.bar_label(counts.barh(k, (values > 1 / steps).sum(), color=colour), padding=3)
    curves.axhline(1 / steps, color="black", linestyle="--", linewidth=1)
    curves.set(xscale="log", yscale="log", xlabel="mode", ylabel="rate per step")
    curves.set_ylim(bottom=max(curves.get_ylim()[0], 1e-6 / steps))
    curves.set_title("Rates of J P Jᵀ")
    curves.legend(loc="lower left")
    counts.set_yticks(range(len(beside)), [found["label"] for found in beside.values()])
    counts.invert_yaxis()
    counts.margins(x=0.12)
    counts.set(title=f"Modes that {steps:,} steps can remove", xlabel="modes")
    sources = [
        f"{one['label']} has had a {one['from']}"
        for one in beside.values()
        if "pilot" in one["from"]
    ]
    caption = (
        f"Look for the longest bar. The optimisers are on the network of step {own['step']:,}. "
        "A mode of the residual "
        "loses about its rate in each step, so those under the dashed line barely move, and the "
        "optimiser that lifts most above it wins. One with a learning rate is at half its edge of "
        "stability. "
    )
    if sources:
        caption += f"{' and '.join(sources)} from there. "
    if beside.get("gauss-newton", {}).get("from") == "closed form":
        caption += "Gauss–Newton is damped by 10⁻¹⁰ of the trace, and its steps cost far more. "
    if not {"adam", "soap"} <= set(beside):
        caption += "Adam and SOAP get a pilot for this figure in runs of 1,000 steps or more, and "
        caption += "SOAP only if the layers are narrow enough for it to be quick."
    return Drawn(figure, caption.strip())
