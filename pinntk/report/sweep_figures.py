"""The figures of a sweep."""

import collections
import itertools
import math

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.report.table_words import OUTCOMES, median, outcome
from pinntk.report.words import Summary, short
from pinntk.results.values import cell

_MOST_MAPS = 6
_MOST_TICKS = 12
_MOST_LABELLED_CELLS = 36
_MOST_MARKED_CELLS = 900


def _axes(summary: Summary) -> dict[str, list[object]]:
    """The values of each key that has several, in the order in which they were given."""
    return {key: [*map(cell, values)] for key, values in summary["varied"].items() if values[1:]}


def _ticks(ax: Axes, axis: str, key: str, values: list[object]) -> None:
    places = range(0, len(values), math.ceil(len(values) / _MOST_TICKS))
    texts = [short(f"{v:.3g}" if isinstance(v, float) else str(v), 22) for v in values]
    slanted = axis == "x" and sum(len(texts[k]) + 1 for k in places) > 28
    tilt = {"rotation": 40, "ha": "right"} if slanted else {}
    getattr(ax, f"set_{axis}ticks")(places, [literal(texts[k]) for k in places], **tilt)
    getattr(ax, f"set_{axis}label")(literal(short(key, 40)))


def _phase_map(summary: Summary, across: str, up: str) -> Drawn:
    """The real and predicted outcome, and the kernel's drift, over a grid of two keys."""
    keys = _axes(summary)
    real = outcome(summary)
    cells = collections.defaultdict(list)
    for row in summary["table"]:
        cells[keys[up].index(row[up]), keys[across].index(row[across])].append(row)
    shown = (
        {real: "Real error", "predicted_error": "Predicted error"}
        if real == "relative_l2_error"
        else {"final_loss": "Real loss", "predicted_loss": "Predicted loss"}
    ) | {"drift": "Kernel drift"}
    grids = np.full((len(shown), len(keys[up]), len(keys[across])), np.nan)
    for place, rows in cells.items():
        grids[:, *place] = [median(rows, key) for key in shown]
    figure, axes = panels(len(shown), 3.4)
    for ax, title, grid, scale in zip(
        axes, shown.values(), grids, [grids[:2], grids[:2], grids[2]], strict=True
    ):
        known = scale[np.isfinite(scale) & (scale > 0)]
        # A prediction that blows up must not take all the colours.
        top = min(known.max(), 1e6 * known.min() + np.median(known) * 1e3) if known.size else 1
        norm = LogNorm(known.min() / 1.01 if known.size else 0.1, top * 1.01)
        colours = mpl.colormaps["viridis_r"].with_extremes(bad="0.85")
        image = ax.imshow(grid, cmap=colours, norm=norm, origin="lower", aspect="auto")
        figure.colorbar(image, ax=ax, location="top", label=title).ax.minorticks_off()
        _ticks(ax, "x", across, keys[across])
        _ticks(ax, "y", up, keys[up])
        for (y, x), rows in cells.items() if grid.size <= _MOST_MARKED_CELLS else ():
            value = grid[y, x]
            mark = "" if all(row["status"] == "finished" for row in rows) else "×"
            is_labelled = np.isfinite(value) and grid.size <= _MOST_LABELLED_CELLS
            text = f"{value:.2g}" if is_labelled else ""
            colour = "white" if 0 < value < np.inf and norm(value) > 0.45 else "black"
            ax.text(x, y, text + mark, ha="center", va="center", color=colour, fontsize=8)
    return Drawn(
        figure,
        f"Look for where the colour changes over {across} and {up}. "
        "Cells are medians over the seeds and any other keys. × marks "
        "a cell in which a run diverged or failed, and grey one with no finite median.",
    )


def by_key(summary: Summary) -> Drawn | None:
    """The outcome of each run against each varied key, with the medians."""
    key = outcome(summary)
    rows = [row for row in summary["table"] if row[key]]
    if not rows:
        return None
    keys = dict(itertools.islice(_axes(summary).items(), _MOST_MAPS)) or {"seed": summary["seeds"]}
    figure, axes = panels(len(keys), 3.0)
    for ax, (name, values) in zip(axes, keys.items(), strict=True):
        places = {value: place for place, value in enumerate(values)}
        groups = collections.defaultdict(list)
        for row in summary["table"]:
            groups[places[row[name]]].append(row)
        ax.plot([places[r[name]] for r in rows], [r[key] for r in rows], ".", alpha=0.5)
        ax.plot(list(groups), [median(g, key) for g in groups.values()], "_", ms=16, color="black")
        ax.set(yscale="log", ylabel=OUTCOMES[key], xlim=(-0.5, len(values) - 0.5))
        _ticks(ax, "x", name, values)
    return Drawn(
        figure, f"Look for medians of the {OUTCOMES[key]} that differ by more than their runs do."
    )


def predicted_against_real(summary: Summary) -> Drawn | None:
    """Each run's outcome against its frozen kernel's prediction."""
    pairs = {
        "Final loss": ("predicted_loss", "final_loss"),
        "Relative error": ("predicted_error", "relative_l2_error"),
    }
    found = {
        title: [r for r in summary["table"] if r[x] and r[y]] for title, (x, y) in pairs.items()
    }
    found = {title: rows for title, rows in found.items() if rows}
    if not found:
        return None
    figure, axes = panels(len(found), 3.6)
    for ax, (title, rows) in zip(axes, found.items(), strict=True):
        x, y = (np.array([row[key] for row in rows]) for key in pairs[title])
        low = min(x.min(), y.min()) / 1.5
        high = min(max(x.max(), y.max()), 1e6 * y.max()) * 1.5
        ax.plot([low, high], [low, high], color="0.6", linewidth=1)
        reliable = np.array([row["reliable"] for row in rows])
        for chosen, marker, colour, name in (
            (reliable, "o", PALETTE[0], "prediction applies"),
            (~reliable, "x", PALETTE[1], "does not apply"),
        ):
            ax.plot(np.minimum(x, high)[chosen], y[chosen], marker, color=colour, ms=4, label=name)
        ax.set(xscale="log", yscale="log", xlabel="predicted", ylabel="real")
        ax.set_title(title + _correlation(x, y))
    axes[0].legend()
    return Drawn(
        figure,
        "Each finished run against the prediction of its frozen kernel for gradient descent, from "
        "the same initial network. On the line they agree.",
    )


def _correlation(x: np.ndarray, y: np.ndarray) -> str:
    from scipy.stats import spearmanr

    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        return ""
    return f", rank correlation {spearmanr(x, y).statistic:.2f}"


def pictures(summary: Summary) -> dict[str, Drawn]:
    """The figures of a sweep, by name."""
    pairs = itertools.islice(itertools.combinations(_axes(summary), 2), _MOST_MAPS)
    maps = {
        f"phase_map_{n}" if n > 1 else "phase_map": _phase_map(summary, *pair)
        for n, pair in enumerate(pairs, 1)
    }
    rest = {draw.__name__: draw(summary) for draw in (by_key, predicted_against_real)}
    return maps | {name: drawn for name, drawn in rest.items() if drawn}
