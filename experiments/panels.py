"""The panels that the paper's figures share."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from paper import CASES, POINTS, PRECISIONS, Spectrum

COLOURS = {"float32": "#D55E00", "float64": "#0072B2"}


def draw_matrix(axes: Axes, matrix: np.ndarray) -> None:
    limit = np.abs(matrix).max()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, extent=(0, 1, 1, 0))
    axes.figure.colorbar(image, ax=axes, label="K", shrink=0.9)
    axes.set(xlabel="x′", ylabel="x")


def draw_spectrum(axes: Axes, spectrum: Spectrum, colour: str, floors: bool = True) -> None:
    """Magnitudes in descending order, with a cross for each negative eigenvalue."""
    ordered = spectrum.eigenvalues[np.argsort(-np.abs(spectrum.eigenvalues))]
    rank = np.arange(1, len(ordered) + 1)
    for chosen, marker in ((ordered > 0, "."), (ordered < 0, "x")):
        axes.semilogy(rank[chosen], np.abs(ordered[chosen]), marker, color=colour, markersize=4)
    if floors:
        axes.axhline(spectrum.floor, color=colour, linestyle="--", linewidth=1)
        axes.axhline(len(ordered) * spectrum.floor, color=colour, linestyle=":", linewidth=1)
    axes.set(xlabel="rank by magnitude", ylabel="|eigenvalue|")


def draw_key(figure: Figure, colours: dict[str, str]) -> None:
    handles = [Line2D([], [], color=c, marker=".", ls="", label=n) for n, c in colours.items()]
    handles += [
        Line2D([], [], color="k", marker="x", ls="", label="negative"),
        Line2D([], [], color="k", ls="--", lw=1, label="u · λmax (the paper's floor)"),
        Line2D([], [], color="k", ls=":", lw=1, label="rows · u · λmax"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)


def operators_figure(title: str, matrix: Callable[[str, str], np.ndarray]) -> Figure:
    """Coefficient, K and eigenvalues for each operator, from `matrix(name, precision)`."""
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(3, 3, height_ratios=(1, 2, 2))
    for (top, middle, bottom), (name, case) in zip(grid.T, CASES.items(), strict=True):
        top.plot(POINTS, case.coefficient(POINTS), color="k")
        top.set(title=case.title, xlabel="x", ylabel=case.symbol)
        draw_matrix(middle, matrix(name, "float64"))
        for precision in PRECISIONS:
            draw_spectrum(bottom, Spectrum.of(matrix(name, precision)), COLOURS[precision])
    draw_key(figure, COLOURS)
    return figure
