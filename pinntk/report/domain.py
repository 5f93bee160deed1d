"""How a function on a problem's domain is drawn, and the picture of the domain itself."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.tri import Triangulation

from pinntk.report.style import MESH_POINTS, PALETTE, Drawn, literal, panels
from pinntk.results.files import Stored
from pinntk.util.sampling import sample

_MOST_POINTS = 3000  # of one term
_FAINT = 0.02  # of the largest value; an overshoot past zero that is no change of sign
_SLAB = 0.1  # of a side, on either side of a section
_TRUE_TO_SCALE = 6.0  # the greatest ratio of the sides at which a region keeps its proportions


class Domain:
    """Draws functions on a result's domain: as curves in one coordinate, else as colours.

    A region of shapes gets its outline, and nothing is drawn outside it. One that varies along
    further coordinates is shown in a section.
    """

    def __init__(self, result: Stored) -> None:
        self.names = list(result["study"]["domain"])
        self._test_points = result.arrays["test_points"]
        self._loops = result.arrays.get("outline")
        stated = result.summary.get("outline") or {}
        self._parameters = result["study"].get("parameters", [])
        shown = sorted(self.names, key=lambda name: name in self._parameters)[:2]
        self._axes = [self.names.index(name) for name in stated.get("axes", shown)]
        self._section: dict[str, float] = stated.get("section", {})
        self._bounds = result.summary.get("bounds", {})

    @property
    def remark(self) -> str:
        """A remark for a caption, on what became of the coordinates that are not shown."""
        text = ""
        if self._section:
            at = ", ".join(f"{name} = {x:.3g}" for name, x in self._section.items())
            text += f" The section is at {at}, with the points near it."
        if len(self.names) > 2 + len(self._section):
            shown = " and ".join(self.names[axis] for axis in self._axes)
            text += f" Points are projected on {shown}."
        return text

    def draw(
        self, axes: Axes, values: np.ndarray, points: np.ndarray | None = None, **options: Any
    ) -> None:
        """Draws `values` at `points`, which are by default the test points."""
        filled = points is None and self._loops is not None and len(self.names) == 2
        points = self._test_points if points is None else points
        if len(self.names) == 1:
            axes.set_xlabel(literal(self.names[0]))
            axes.plot(*self.curves(points[:, 0], values), **options)
            return
        finite = values[np.isfinite(values)]
        extent = np.abs(finite).max(initial=0)
        if finite.size and min(-finite.min(), finite.max()) > _FAINT * extent:
            options = {"cmap": "RdBu_r", "vmin": -extent, "vmax": extent} | options
        near = self._near(points)
        flat, values = points[near][:, self._axes], values[near]
        x, y = map(np.unique, flat.T)
        gridded = len(x) * len(y) == len(flat) and min(len(x), len(y)) > 1
        is_whole = filled and finite.size == len(flat)
        mesh = _triangles(flat) if is_whole and not gridded else None
        shown: Any
        if gridded:
            grid = values[np.lexsort(flat.T[::-1])].reshape(len(x), len(y))
            shown = axes.pcolormesh(x, y, grid.T, rasterized=True, **options)
        elif mesh:
            shown = axes.tripcolor(mesh, values, shading="gouraud", rasterized=True, **options)
            MESH_POINTS[shown] = flat
        else:
            size = np.clip(30000 / max(len(flat), 1), 4, 50)
            shown = axes.scatter(
                flat[:, 0], flat[:, 1], c=values, s=size, linewidths=0, rasterized=True, **options
            )
        edge = self.frame(axes)
        if edge:
            shown.set_clip_path(edge)
        axes.figure.colorbar(shown, ax=axes)

    def curves(self, x: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
        """Sorts `x` and `values` by `x`, and puts NaN between the intervals of a region."""
        order = np.argsort(x, kind="stable")
        ends = np.empty(0) if self._loops is None else np.sort(self._loops.ravel())
        gaps = np.searchsorted(x[order], (ends[1:-1:2] + ends[2::2]) / 2)
        return [np.insert(np.asarray(v, float)[order], gaps, np.nan) for v in (x, *values)]

    def frame(self, axes: Axes) -> PathPatch | None:
        """Labels the axes, and draws the outline if there is one."""
        names = [self.names[axis] for axis in self._axes]
        axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
        if self._loops is None or not len(self._loops):
            for name, limit in zip(names, ("xlim", "ylim"), strict=True):
                if name in self._bounds:  # also for points that all lie on one face
                    low, high = self._bounds[name]
                    axes.set(**{limit: (low - (high - low) / 100, high + (high - low) / 100)})
            return None
        breaks = np.flatnonzero(np.isnan(self._loops[:, 0]))
        loops = [Path(loop[:-1], closed=True) for loop in np.split(self._loops, breaks[:-1] + 1)]
        edge = PathPatch(Path.make_compound_path(*loops), fill=False, linewidth=0.8, zorder=3)
        axes.add_patch(edge)
        low, high = np.nanmin(self._loops, axis=0), np.nanmax(self._loops, axis=0)
        ends = np.column_stack([low, high]) + np.outer(high - low, [-0.03, 0.03])
        axes.set(xlim=ends[0], ylim=ends[1])
        is_space = not {"t", *self._parameters} & set(names)
        if is_space and max(high - low) < _TRUE_TO_SCALE * min(high - low):
            axes.set_aspect("equal")
        return edge

    def mark(self, axes: Axes, point: np.ndarray) -> None:
        """Marks one point of the domain."""
        if len(self.names) == 1:
            axes.axvline(point[0], color=PALETTE[2], linestyle="--", linewidth=1)
        else:
            look: dict[str, Any] = {"ms": 12, "fillstyle": "none", "clip_on": False, "zorder": 5}
            axes.plot(*point[self._axes], "o", color=PALETTE[2], **look)

    def scatter(self, axes: Axes, points: np.ndarray, **options: Any) -> None:
        points = points[self._near(points)]
        axes.scatter(*points[sample(len(points), _MOST_POINTS)][:, self._axes].T, **options)

    def _near(self, points: np.ndarray) -> np.ndarray:
        """Which points lie by the section: those of a slab, or else the nearest tenth."""
        away = np.zeros(len(points))
        for name, place in self._section.items():
            along = np.abs(points[:, self.names.index(name)] - place) / np.ptp(self._bounds[name])
            away = np.maximum(away, along)
        return away <= max(_SLAB, np.quantile(away, 0.1) if len(self._section) > 1 else 0)


def _triangles(points: np.ndarray) -> Triangulation | None:
    try:
        unit = Triangulation(*(points / np.ptp(points, axis=0).clip(1e-300)).T)
    except (ValueError, RuntimeError):  # they are too few, or lie on a line
        return None
    return Triangulation(points[:, 0], points[:, 1], unit.triangles)


def term_points(result: Stored) -> Drawn | None:
    """The training points of each term, within the outline of the region."""
    if "outline" not in result.arrays or "row_points" not in result.arrays:
        return None
    domain = Domain(result)
    rows = result["rows"]
    figure, (axes,) = panels(1, 3.6 if domain.names[1:] else 0.9 + 0.35 * len(rows))
    parts = np.split(result.arrays["row_points"], np.cumsum([*rows.values()])[:-1])
    unique = [np.unique(part, axis=0) for part in parts]
    most = max(map(len, unique))
    colours = itertools.cycle(PALETTE)
    for number, (name, points) in enumerate(zip(rows, unique, strict=True)):
        look: dict[str, Any] = {"s": 3, "color": "0.6", "linewidths": 0, "rasterized": True}
        if len(points) < most:  # the largest term is the grey background of the others
            look |= {"s": 9, "color": next(colours), "zorder": 4}
        if domain.names[1:]:
            domain.scatter(axes, points, label=literal(name), **look)
        else:
            axes.scatter(points[:, 0], np.full(len(points), number), **look)
    if domain.names[1:]:
        domain.frame(axes)
        figure.legend(loc="outside right center", markerscale=2)
    else:
        axes.set_yticks(range(len(rows)), map(literal, rows))
        axes.set(xlabel=literal(domain.names[0]), ylim=(len(rows) - 0.5, -0.5))
    return Drawn(figure, f"Look for parts of the region that have few points.{domain.remark}")
