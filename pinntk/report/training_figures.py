"""Figures of real and predicted training."""

import itertools
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from pinntk.report.style import KERNEL_COLOURS, PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored

_NEW_POINTS = ("resample_every", "batch", "adaptive", "pseudo_time")


def _over_steps(ax: Axes, title: str, curves: list[Any]) -> None:
    """Sets logarithmic axes that show step 0, and that a diverging curve cannot stretch."""
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel="step", title=title)
    ax.set_xlim(left=0)
    values = np.concatenate([np.ravel(np.array(curve, float)) for curve in curves])
    values = values[np.isfinite(values) & (values > 0)]
    if values.size:
        low = max(values.min(), values.max() * 1e-30)
        high = min(values.max(), values[0] * 1e14)
        ax.set_ylim(min(low, high) / 2, high * 2)
        ax.set_yscale("log")


def _total(losses: dict[str, list[float]]) -> np.ndarray:
    return np.array(list(losses.values()), float).sum(axis=0)


def losses(result: Stored) -> Drawn | None:
    """The real loss beside that which the frozen kernels predict, in total and by term."""
    training = result.summary.get("training")
    if not training or "predictions" not in training:
        return None
    figure, (total, by_term) = panels(2, 3.3)
    steps, history = training["steps"], result.arrays["loss_history"]
    shown = np.unique(np.geomspace(1, len(history), 1500).astype(int) - 1)
    total.plot(shown, history[shown], color="black", label="real network")
    predictions = {
        name: _total(curves["descent"]) for name, curves in training["predictions"].items()
    }
    for name, curve in predictions.items():
        total.plot(steps, curve, "--", color=KERNEL_COLOURS[name], label=f"predicted, {name} width")
    _over_steps(total, "Total loss", [history, *predictions.values()])
    for colour, (term, curve) in zip(
        itertools.cycle(PALETTE[2:] + PALETTE[:2]), training["loss"].items()
    ):
        by_term.plot(steps, np.array(curve, float), "o-", ms=3, color=colour, label=literal(term))
        by_term.plot(steps, np.array(training["predicted_loss"][term], float), "--", color=colour)
    _over_steps(
        by_term, "By term", [*training["loss"].values(), *training["predicted_loss"].values()]
    )
    total.legend()
    by_term.legend()
    caption = (
        "Look for a term that stays flat while the others fall. "
        "Real loss (solid) and the closed form for gradient descent under a frozen kernel "
        "(dashed), from the same initial residuals. On the right the kernel is the "
        f"{training['predicted_from']}-width one. {result['trust']['reason']}"
    )
    if any(result["study"]["training"].get(key) for key in _NEW_POINTS):
        caption += " The total is on the points of each step, and the terms are on the first draw."
    return Drawn(figure, caption)


def along_training(result: Stored) -> Drawn | None:
    """The drift of the kernel, its spectrum and the error, along training."""
    training = result.summary.get("training")
    if not training or len(training["steps"]) < 2:
        return None
    steps = training["steps"]
    figure, axes = panels(3 if "error" in training else 2, 3.0)
    axes[0].plot(steps[1:], np.array(training["drift"][1:], float), "o-", ms=3, color="black")
    _over_steps(axes[0], "Kernel drift", [training["drift"]])
    rank = min(max(result["spectra"]["finite"]["rank"], 1), training["drift_rows"])
    chosen = np.unique(np.linspace(0, len(steps) - 1, 4).round().astype(int))
    for k, colour in zip(
        chosen, mpl.colormaps["viridis"](np.linspace(0, 0.85, len(chosen))), strict=True
    ):
        values = np.abs(result.arrays["eigenvalues_along_training"][k, :rank])
        axes[1].plot(np.arange(1, rank + 1), values, color=colour, label=f"step {steps[k]:,}")
    axes[1].set(
        title="Finite-width spectrum", xlabel="index", yscale="log" if values.any() else "linear"
    )
    axes[1].legend()
    if "error" in training:
        real, predicted = (np.array(training[key], float) for key in ("error", "predicted_error"))
        axes[2].plot(steps, real, "o-", ms=3, color="black", label="real")
        axes[2].plot(
            steps,
            predicted,
            "--",
            color=KERNEL_COLOURS[training["predicted_from"]],
            label="predicted",
        )
        _over_steps(axes[2], "Relative L² error", [real, predicted])
        axes[2].legend()
    return Drawn(
        figure,
        "Look for a drift above 1: the network has then learnt new features. "
        "Drift is ‖K(step) − K(0)‖ / ‖K(0)‖ in the Frobenius norm, for the "
        "finite network; the prediction assumes that it is small.",
    )
