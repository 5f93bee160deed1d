"""The report's figures as files for a paper, each with the numbers that it draws."""

import csv
import importlib.metadata
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh, TriMesh
from matplotlib.figure import Figure

from pinntk.errors import InputError
from pinntk.report.figures import figures, table_figures
from pinntk.report.style import MESH_POINTS, in_column, styled
from pinntk.results.files import FIGURE_MAKER, VERSION_COLUMN, Stored, inert
from pinntk.results.names import FIGURES

FORMATS = {"pdf": "Creator", "svg": "Creator", "png": "Software"}  # and the key of their maker
_MOST_PIXELS = 150  # along a side of an image

Series = tuple[Any, ...]  # its label, x, y and any value at those


def figure_files(result: Any, kind: str) -> dict[str, bytes]:
    """The content of each figure's file of this `kind` and of its CSV, by name in the folder."""
    if kind not in FORMATS:
        raise InputError(f"--figures: expected {', '.join(FORMATS)}, not {kind!r}")
    contents = {}
    with in_column(), styled():
        drawn = figures(result) if isinstance(result, Stored) else table_figures(result.summary)
        for name, one in drawn.items():
            image = io.BytesIO()
            one.figure.savefig(image, format=kind, dpi=300, metadata={FORMATS[kind]: FIGURE_MAKER})
            contents[f"{FIGURES}/{name}.{kind}"] = image.getvalue()
            contents[f"{FIGURES}/{name}.csv"] = _numbers(one.figure).encode(errors="replace")
    return contents


def _numbers(figure: Figure) -> str:
    """The CSV text of everything that a figure draws."""
    text = io.StringIO()
    version = importlib.metadata.version("pinntk")
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["panel", "series", "x", "y", "value", VERSION_COLUMN])
    for number, ax in enumerate(a for a in figure.axes if a.get_label() != "<colorbar>"):
        for count, (label, *columns) in enumerate(_series(ax), 1):
            named = (
                ax.get_title() or str(number + 1),
                str(count) if label.startswith("_") else label,
            )
            for row in zip(*np.broadcast_arrays(*map(np.ravel, columns)), strict=True):
                table.writerow([*map(inert, (*named, *(cell.item() for cell in row))), version])
    return text.getvalue()


def _series(ax: Axes) -> Iterator[Series]:
    """The lines, bars, images and collections of a panel, each as its label and its columns."""
    for line in ax.lines:
        across = line.get_transform() != ax.transData  # a mark along a whole axis
        x, y = np.asarray(line.get_xydata()).T
        if across and len(x) == 2:
            x, y = (x[:1], "") if x[0] == x[1] else ("", y[:1])
        yield str(line.get_label()), x, y, ""
    for bars in ax.containers:
        if (heights := getattr(bars, "datavalues", None)) is not None:
            lying = getattr(bars, "orientation", "") == "horizontal"
            ticks = ax.get_yticklabels() if lying else ax.get_xticklabels()
            places = np.array([tick.get_position()[int(lying)] for tick in ticks])
            names = [ticks[np.abs(places - bar.get_center()[int(lying)]).argmin()] for bar in bars]
            yield str(bars.get_label()), [str(tick.get_text()) for tick in names], heights, ""
    for image in ax.images:
        values = np.asarray(image.get_array())
        step = math.ceil(max(values.shape) / _MOST_PIXELS)
        rows, columns = np.indices(values.shape)[:, ::step, ::step]
        yield "_", columns, rows, values[::step, ::step]
    for shown in ax.collections:
        given = shown.get_array()
        label = str(shown.get_label())
        colours: Any = "" if given is None else np.ma.filled(given, np.nan)
        if isinstance(shown, QuadMesh):
            corners = np.asarray(shown.get_coordinates())
            middles = (corners[1:, 1:] + corners[:-1, :-1]) / 2
            yield label, middles[..., 0], middles[..., 1], colours
        elif isinstance(shown, TriMesh):
            yield label, *np.transpose(MESH_POINTS[shown]), colours
        elif isinstance(shown, PathCollection):
            yield label, *np.asarray(shown.get_offsets()).T, colours
        elif isinstance(shown, PolyCollection):
            yield from ((label, *np.asarray(path.vertices).T, "") for path in shown.get_paths())
