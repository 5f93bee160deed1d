"""The figure of the error along each parameter that the network takes as an input."""

import numpy as np

from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored


def along_parameters(result: Stored) -> Drawn | None:
    """A panel for each parameter, with the estimated error in each interval of its range."""
    diagnosis = result.summary.get("diagnosis") or {}
    if not diagnosis.get("parameters") or diagnosis["error_range"] == [0, None]:
        return None
    figure, axes = panels(len(diagnosis["parameters"]), 2.4)
    for ax, (name, one) in zip(axes, diagnosis["parameters"].items(), strict=True):
        errors = np.array(one["error"], float)
        ax.axvspan(*one["worst"], color="0.9", label="worst values")
        ax.stairs(errors, one["edges"], baseline=None, color=PALETTE[1], label="estimated error")
        ax.set(xlabel=literal(name), ylim=(0, 1.4 * np.nanmax(errors) or 1))
        ax.axhline(diagnosis["target"], color="black", linestyle=":", label="target")
    axes[0].set_ylabel("relative error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = (
        "Look for intervals that do far worse than the others, since the verdict judges all "
        "values together. Each interval covers the whole range of the other coordinates."
    )
    if not diagnosis["resolved"]:
        caption += " The estimate is not confirmed."
    return Drawn(figure, caption)
