"""Figures of the trained solution, and of where it is wrong."""

import itertools

import matplotlib as mpl
import numpy as np

from pinntk.report.domain import Domain
from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored


def solution(result: Stored) -> Drawn | None:
    """A figure with a row for each field: the network, and its true and its estimated error."""
    training = result.summary.get("training")
    if not training:
        return None
    arrays, fields = result.arrays, result["study"]["fields"]
    domain = Domain(result)
    curves = len(domain.names) == 1
    real, exact = arrays["solution"][-1], arrays.get("solution_exact")
    estimated, points, remark = arrays.get("estimated_error"), None, domain.remark
    if "plane_solution" in arrays:
        real, exact = arrays["plane_solution"], arrays.get("plane_exact")
        estimated, points = arrays.get("plane_estimated_error"), arrays["plane_points"]
        remark = " This is a slice through the middle of the other coordinates."
    denied = (result.summary.get("diagnosis") or {}).get("error_range") == [0, None]
    errors = {} if exact is None else {"true error": real - exact}
    if estimated is not None and not denied and training["status"] == "finished":
        errors["estimated error"] = estimated
    columns = 1 + (min(len(errors), 1) if curves else len(errors))
    figure, axes = panels(columns * len(fields), 2.6, columns)
    for f, field in enumerate(map(literal, fields)):
        first, *others = axes[columns * f : columns * (f + 1)]
        first.set_title(field if points is None else f"{field}, in the middle slice")
        if not curves:
            domain.draw(first, real[f], points)
            extent = max(
                (np.abs(np.nan_to_num(one[f])).max() for one in errors.values()), default=0
            )
            for ax, (label, error) in zip(others, errors.items(), strict=True):
                domain.draw(ax, error[f], points, cmap="RdBu_r", vmin=-extent, vmax=extent)
                ax.set_title(f"{field}: {label}")
            continue
        for (label, error), style in zip(errors.items(), ("-", "--"), strict=False):
            look = (
                {"color": "0.75", "linewidth": 4}
                if label == "true error"
                else {"color": PALETTE[1]}
            )
            solved = "exact" if label == "true error" else "estimated solution"
            domain.draw(first, real[f] - error[f], linestyle=style, label=solved, **look)
            domain.draw(others[0], error[f], linestyle=style, label=label, **look)
            others[0].set_title(f"{field}: error")
        domain.draw(first, real[f], color="black", label="network")
        if errors and f == 0:
            for ax in [first, *others]:
                ax.legend()
    caption = ""
    if errors:
        caption += "Look for where the error gathers: at an edge, at a front or at late times. "
        caption += "It is drawn at the test points, and can be larger in a front between them. "
    caption += f"The network after {training['steps'][-1]:,} steps, away from its training points."
    return Drawn(figure, caption + remark)


def slices(result: Stored) -> Drawn | None:
    """The solution at a few times, or at a few values of a third coordinate."""
    facts = result.summary.get("slices")
    if not facts:
        return None
    arrays, fields, places = result.arrays, result["study"]["fields"], facts["places"]
    names = list(result["study"]["domain"])
    points = arrays["slice_points"].reshape(len(places), -1, len(names))[0]
    lines = [np.unique(points[:, names.index(name)]) for name in facts["axes"]]
    shape = len(fields), len(places), *map(len, lines)
    along = literal(facts["along"])
    real, exact = (
        arrays.get(f"slice_{k}", np.full(shape, np.nan)).reshape(shape)
        for k in ("solution", "exact")
    )
    labels = [f"{along} = {place:.3g}" for place in places]
    fixed = ", ".join(f"{name} = {x:.3g}" for name, x in facts["fixed"].items())
    caption = f"Look for how the solution changes with {facts['along']}."
    if fixed:
        caption += f" At {fixed}."
    if len(lines) == 1:
        figure, axes = panels(len(fields), 2.8)
        colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(places)))
        for (f, ax), (k, colour) in itertools.product(enumerate(axes), enumerate(colours)):
            if np.isfinite(exact[f, k]).any():
                ax.plot(lines[0], exact[f, k], color=colour, linewidth=4, alpha=0.25)
            ax.plot(lines[0], real[f, k], color=colour, label=labels[k])
            ax.set(title=literal(fields[f]), xlabel=literal(facts["axes"][0]))
        axes[0].legend(frameon=True)
        if "slice_exact" in arrays:
            caption += " The pale bands are exact."
        return Drawn(figure, caption)
    figure, axes = panels(len(fields) * len(places), 2.2, len(places))
    for f, field in enumerate(map(literal, fields)):
        row = axes[f * len(places) :][: len(places)]
        finite = real[f][np.isfinite(real[f])]
        ends = {"vmin": finite.min(), "vmax": finite.max()} if finite.size else {}
        for ax, values, label in zip(row, real[f], labels, strict=True):
            shown = ax.pcolormesh(lines[0], lines[1], values.T, rasterized=True, **ends)
            ax.set(title=f"{field} at {label}", xlabel=literal(facts["axes"][0]))
        row[0].set_ylabel(literal(facts["axes"][1]))
        figure.colorbar(shown, ax=row[-1])
    return Drawn(figure, caption)
