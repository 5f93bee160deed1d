"""Figures of the problem and of its kernels at initialisation."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.ticker import MaxNLocator

from pinntk.report.domain import Domain
from pinntk.report.style import KERNEL_COLOURS, PALETTE, Drawn, literal, panels
from pinntk.report.words import KERNELS, Summary
from pinntk.results.files import Stored
from pinntk.util.sampling import sample

_MOST_PIXELS = 600
_MOST_POINTS = 5000


def _existing(result: Stored) -> dict[str, Summary]:
    spectra = result.summary.get("spectra", {})
    return {name: found for name, found in spectra.items() if found and name != "optimizer"}


def _when(result: Stored) -> str:
    return "of the model as it stands" if result["job"] == "diagnose" else "at initialisation"


def _blocks(result: Stored) -> dict[str, slice]:
    ends = itertools.pairwise(np.cumsum([0, *result["rows"].values()]))
    return {name: slice(*pair) for name, pair in zip(result["rows"], ends, strict=True)}


def coefficients(result: Stored) -> Drawn | None:
    """The coefficients and right sides that vary over the domain."""
    labels = result.summary.get("coefficients")
    if not labels:
        return None
    figure, axes = panels(len(labels), 2.5)
    for number, (label, ax) in enumerate(zip(labels, axes, strict=True)):
        table = result.arrays[f"coefficient_{number}"]
        Domain(result).draw(ax, table[:, -1], table[:, :-1])
        ax.set_title(literal(label))
    return Drawn(
        figure, "The coefficients that vary. Look for sharp features, which need points on them."
    )


def heat_maps(result: Stored) -> Drawn | None:
    """Each kernel matrix as an image, with a block for each pair of terms."""
    names = list(_existing(result))
    if not names:
        return None
    total = sum(result["rows"].values())
    kept = result.arrays.get("sampled_rows", np.arange(total))
    blocks = {
        name: slice(*np.searchsorted(kept, [at.start, at.stop]))
        for name, at in _blocks(result).items()
    }
    rows = len(kept)
    points = result.arrays.get("row_points", np.zeros((total, 1)))[kept]
    # Every block gets a visible share of the picture, however few rows it has.
    shown = []
    for block in blocks.values():
        order = block.start + np.argsort(points[block, 0], kind="stable")
        if len(np.unique(points[block], axis=0)) < len(order):
            order = np.arange(block.start, block.stop)  # several equations: keep them apart
        pixels = int(_MOST_PIXELS * max(len(order) / rows, 0.1))
        shown.append(order[np.arange(pixels) * len(order) // pixels])
    picked = np.concatenate(shown)
    edges = np.cumsum([0, *map(len, shown)])
    norm = SymLogNorm(0.03, linscale=0.6, vmin=-1, vmax=1)
    figure, axes = panels(len(names), 3.9)
    for name, ax in zip(names, axes, strict=True):
        matrix = result.arrays.get(f"sampled_kernel_{name}")
        if matrix is None:
            matrix = result.arrays[f"kernel_{name}"][np.ix_(kept, kept)]
        scale = np.concatenate(
            [
                np.full(b.stop - b.start, np.sqrt(np.abs(matrix[b, b]).max()) or 1)
                for b in blocks.values()
            ]
        )[picked]
        scaled = matrix[np.ix_(picked, picked)] / scale / scale[:, None]
        image = ax.imshow(scaled, cmap="RdBu_r", norm=norm, interpolation="nearest")
        for edge in edges[1:-1] - 0.5:
            ax.axhline(edge, color="black", linewidth=0.6)
            ax.axvline(edge, color="black", linewidth=0.6)
        middles = (edges[1:] + edges[:-1]) / 2
        labels = [literal(term) for term in blocks]
        ax.set_xticks(middles, labels, rotation=45 if len(labels) > 2 else 0)
        ax.set_yticks(middles, labels)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(True)
        ax.set_title(KERNELS[name])
    figure.colorbar(
        image, ax=axes, shrink=0.85, label="scaled entry", ticks=[-1, -0.1, 0, 0.1, 1], format="%g"
    )
    caption = (
        "Look for colour off the diagonal, where terms pull on each other. The kernel is that "
        f"{_when(result)}. Each term's rows are scaled so that its own block peaks at 1, and "
        "ordered by the first coordinate. Small blocks are drawn enlarged, and the colour scale "
        "is logarithmic away from 0."
    )
    if rows < total:
        caption += f" A sample of {rows:,} of the {total:,} rows is shown."
    return Drawn(figure, caption)


def _decay(ax: Axes, values: list[float], colour: str, label: str | None, style: str = "-") -> None:
    """Draws eigenvalues by index, with a cross for the size of each negative one."""
    eigenvalues = np.array(values, float)
    index = np.arange(1, len(values) + 1)
    positive = eigenvalues > 0
    marker = "o" if positive.sum() < 80 else ""
    ax.plot(
        index[positive],
        eigenvalues[positive],
        style,
        color=colour,
        marker=marker,
        ms=2.5,
        label=label,
    )
    ax.plot(index[eigenvalues < 0], -eigenvalues[eigenvalues < 0], "x", color=colour, ms=3, mew=0.6)
    if positive.any():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set_xlabel("index")


def spectra(result: Stored) -> Drawn | None:
    """The eigenvalues of K, those of each term's block, and the rates of gradient descent."""
    existing = _existing(result)
    if not existing:
        return None
    figure, (whole, by_block, rates) = panels(3, 3.3)
    for name, found in existing.items():
        colour = KERNEL_COLOURS[name]
        _decay(whole, found["eigenvalues"], colour, KERNELS[name].lower())
        whole.axhline(found["noise_floor"], color=colour, linestyle=":", linewidth=1)
        _decay(rates, found["rates"][: max(found["rank"], 1)], colour, None)
    whole.plot([], [], ":", color="black", linewidth=1, label="noise floor")
    whole.set(title="Eigenvalues of K", ylabel="|λ|")
    name, first = next(iter(existing.items()))
    for colour, (term, block) in zip(
        itertools.cycle(PALETTE[2:] + PALETTE[:2]), first["blocks"].items()
    ):
        _decay(by_block, block["eigenvalues"][: max(block["rank"], 1)], colour, literal(term))
    by_block.set_title(f"Blocks, {KERNELS[name].lower()}")
    rates.set_title("Rates")
    floor = "crosses are negative eigenvalues, and all that lies under the floor is round-off"
    if any(found["route"] != "dense" for found in existing.values()):
        floor = "the floor is the error bound of the low-rank factor that stood in for it"
    caption = (
        "Look for how fast the curves fall: the steeper, the fewer shapes the network learns. "
        f"Left: the whole matrix; {floor}. Middle: each term's own block, down to its "
        "floor. Right: the rates at which gradient descent removes each mode, the eigenvalues of "
        "2 √S K √S."
    )
    training = result.summary.get("training")
    if training and training["steps"][-1] and "predicted_learning_rate" in training:
        slowest = 1 / (training["predicted_learning_rate"] * training["steps"][-1])
        rates.axhline(slowest, color="black", linestyle="--", linewidth=1, label="1 / (η · steps)")
        rates.legend(loc="best")
        caption += " Modes under the dashed line barely move within the run."
    whole.legend(loc="upper right")
    by_block.legend(loc="upper right")
    return Drawn(figure, caption)


def eigenvectors(result: Stored) -> Drawn | None:
    """The leading modes of the kernel, on the rows of the largest term."""
    names = [name for name in _existing(result) if f"modes_{name}" in result.arrays]
    if not names:
        return None
    coordinates = list(result["study"]["domain"])
    term, block = max(_blocks(result).items(), key=lambda item: item[1].stop - item[1].start)
    points = result.arrays["row_points"][block]
    _, first = np.unique(points, axis=0, return_index=True)  # the rows of the first equation
    first = first[sample(len(first), _MOST_POINTS)]
    leading, found = result.arrays[f"modes_{names[0]}"], result["spectra"][names[0]]
    widths = [result.arrays[f"modes_{name}"].shape[1] for name in names]
    count = max(1, min(found["rank"], len(found["rates"]), *widths))
    figure, axes = panels(count, 2.1 if len(coordinates) == 1 else 2.4)
    for k, ax in enumerate(axes):
        for name in names if len(coordinates) == 1 else names[:1]:
            mode = result.arrays[f"modes_{name}"][:, k]
            values = (mode * (-1 if mode @ leading[:, k] < 0 else 1))[block][first]
            line = {"color": KERNEL_COLOURS[name], "linestyle": "-" if name == names[0] else "--"}
            line["label"] = KERNELS[name].lower()
            Domain(result).draw(
                ax, values, points[first], **(line if len(coordinates) == 1 else {})
            )
        ax.set_title(f"mode {k + 1}, rate {found['rates'][k]:.3g}")
    if len(coordinates) == 1:
        axes[0].legend()
    return Drawn(
        figure,
        f"Look for whether your solution resembles these: the shapes of residual in “{term}” that "
        f"training removes first. Rates: {KERNELS[names[0]].lower()}.",
    )
