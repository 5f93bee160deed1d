"""Figures of what the terms leave open: the band that the data allow, and other solutions."""

import itertools

import numpy as np

from pinntk.report.domain import Domain
from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored


def bands(result: Stored) -> Drawn | None:
    """A row for each field: the band that the data allow, and where they leave the field free."""
    arrays, fields = result.arrays, result["study"]["fields"]
    if "band" not in arrays:
        return None
    domain, network = Domain(result), arrays["solution"][-1]
    best = network - arrays["estimated_error"]
    figure, axes = panels(2 * len(fields), 2.6, 2)
    for f, field in enumerate(map(literal, fields)):
        left, right = axes[2 * f : 2 * f + 2]
        band, free = arrays["band"][f], arrays["left_free"][f]
        most_free = max(1.1 * np.nanmax(free), 0.1)  # so that a tiny share looks tiny
        right.set_title(f"{field}: share that the data leave free")
        if len(domain.names) > 1:
            domain.draw(left, band)
            left.set_title(f"{field}: half-width of the band")
            domain.draw(right, free, vmin=0, vmax=most_free, cmap="Oranges")
            continue
        x, low, high = domain.curves(arrays["test_points"][:, 0], best[f] - band, best[f] + band)
        left.fill_between(x, low, high, color=PALETTE[1], alpha=0.25, linewidth=0, label="band")
        domain.draw(left, best[f], color=PALETTE[1], label="best fit")
        domain.draw(left, network[f], color="black", label="network")
        if "solution_exact" in arrays:
            domain.draw(left, arrays["solution_exact"][f], color="0.4", ls=":", label="exact")
        left.set_title(field)
        domain.draw(right, free, color=PALETTE[1])
        right.set_ylim(0, most_free)
    if len(domain.names) == 1:
        axes[0].legend()
    caption = (
        "Look for where the band is wide, since no training can narrow it. It is meant to cover "
        "99% of what the noise and the gaps in the data allow. The free share is the part of a "
        "smooth change that no term would notice, so new data belong where it is largest."
    )
    return Drawn(figure, caption + domain.remark)


def other_solutions(result: Stored) -> Drawn | None:
    """A row for each field, with the network's own solution and each other one."""
    arrays, fields = result.arrays, result["study"]["fields"]
    if "other_solutions" not in arrays:
        return None
    domain = Domain(result)
    solutions = {"the network's solution": arrays["solution"][-1] - arrays["estimated_error"]}
    for number, other in enumerate(arrays["other_solutions"], start=1):
        solutions[f"other solution {number}"] = other
    columns = 1 if len(domain.names) == 1 else len(solutions)
    figure, axes = panels(columns * len(fields), 2.6, columns)
    for f, field in enumerate(map(literal, fields)):
        row = itertools.cycle(axes[columns * f : columns * (f + 1)])
        for ax, (label, solution) in zip(row, solutions.items(), strict=False):
            domain.draw(ax, solution[f], label=label)
            ax.set_title(field if columns == 1 else f"{field}: {label}")
    if columns == 1:
        axes[0].legend()
    caption = "Look for the solution that you meant. Each of these meets every term."
    return Drawn(figure, caption + domain.remark)
