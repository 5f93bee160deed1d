"""The figures of a Gaussian-process solution."""

import numpy as np
from matplotlib.axes import Axes

from pinntk.report.domain import Domain
from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored


def posterior(result: Stored) -> Drawn | None:
    """A figure with a row for each field: its mean, its standard deviation and its error."""
    arrays = result.arrays
    if "standard_deviation" not in arrays:
        return None
    names = list(result["study"]["domain"])
    fields = result["study"]["fields"]
    domain = Domain(result)
    exact = arrays.get("solution_exact")
    columns = 2 if len(names) == 1 or exact is None else 3
    figure, axes = panels(columns * len(fields), 2.9 if columns == 2 else 2.5, columns)
    for field, label in enumerate(map(literal, fields)):
        row = axes[columns * field : columns * (field + 1)]
        if len(names) == 1:
            _curves(row, result, field, label)
            continue
        mean = arrays["mean"][field]
        maps = {"mean": mean, "standard deviation": arrays["standard_deviation"][field]}
        if exact is not None and np.isfinite(exact[field]).all():
            maps["mean − exact"] = mean - exact[field]
        for panel, (title, values) in zip(row, maps.items(), strict=False):
            domain.draw(panel, values)
            panel.set_title(f"{label}: {title}")
        for panel in row[len(maps) :]:
            panel.set_axis_off()
    caption = "The posterior mean and its uncertainty, which leaves out the noise of observations."
    if len(names) == 1:
        caption += " The right side has the mean subtracted, so that a narrow band can be seen."
    return Drawn(figure, caption + domain.remark)


def _curves(row: list[Axes], result: Stored, field: int, label: str) -> None:
    arrays = result.arrays
    name = next(iter(result["study"]["domain"]))
    curves = [arrays["mean"], 2 * arrays["standard_deviation"]]
    curves += [arrays.get("solution_exact", np.nan * arrays["mean"]), *arrays.get("samples", ())]
    x, mean, band, exact, *samples = Domain(result).curves(
        arrays["test_points"][:, 0], *(curve[field] for curve in curves)
    )
    for axes, base, title in zip(row, (0, mean), (label, f"{label} − mean"), strict=True):
        centre = mean - base
        axes.fill_between(x, centre - band, centre + band, alpha=0.25, linewidth=0, label="±2σ")
        for number, draw in enumerate(samples):
            key = None if number else "samples"
            axes.plot(x, draw - base, color="grey", linewidth=0.6, label=key)
        axes.plot(x, centre, color=PALETTE[0], label="mean")
        if np.isfinite(exact).any():
            axes.plot(x, exact - base, color=PALETTE[1], linestyle="--", label="exact")
        axes.set(xlabel=literal(name), title=title)
    if field == 0:
        row[0].legend()


def likelihood(result: Stored) -> Drawn | None:
    """The log marginal likelihood along the fit of the hyperparameters."""
    if "fit_history" not in result.arrays:
        return None
    history = result.arrays["fit_history"]
    figure, (axes,) = panels(1)
    axes.plot(history)
    axes.set(xlabel="Adam step", ylabel="log marginal likelihood")
    if np.ptp(history) > 1e3:
        axes.set_yscale("symlog", linthresh=100)
    return Drawn(figure, "The fit of the hyperparameters. The solution uses the best step.")
