"""The look that all figures share."""

import contextlib
import contextvars
import dataclasses
import io
import math
import weakref
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
KERNEL_COLOURS = {
    "infinite": PALETTE[0],
    "finite": PALETTE[1],
    "prior": PALETTE[2],
    "optimizer": PALETTE[3],
}
WIDTH, COLUMN = 9.0, 3.4  # inches, of the report and of a paper's column
# The points of each triangulated plot, which Matplotlib does not give back for an export.
MESH_POINTS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

_in_column = contextvars.ContextVar("in_column", default=False)


@dataclasses.dataclass(frozen=True)
class Drawn:
    """A figure with its caption."""

    figure: Figure
    caption: str


def styled() -> contextlib.AbstractContextManager[Any]:
    """A block within which Matplotlib draws in the report's style."""
    settings: Any = {
        "font.family": "DejaVu Sans",  # which has raised digits, and comes with Matplotlib
        "mathtext.fontset": "dejavusans",
        "text.usetex": False,  # whatever matplotlibrc says, users' names never go to TeX
        "font.size": 9.5,
        "axes.titlesize": 10,
        "axes.titley": 1.0,  # so that no title's place is sought
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=PALETTE),
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "lines.linewidth": 1.5,
    }
    small = {"font.size": 8, "axes.titlesize": 8.5, "legend.fontsize": 7, "pdf.fonttype": 42}
    return mpl.rc_context(settings | (small if _in_column.get() else {}))


@contextlib.contextmanager
def in_column() -> Iterator[None]:
    """A block whose figures fit a paper's column, with their panels one above the other."""
    token = _in_column.set(True)
    try:
        yield
    finally:
        _in_column.reset(token)


def literal(text: str) -> str:
    """A user's text, safe from Matplotlib's maths mode and from its rule that hides "_labels"."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """The image for a notebook, which shows a plain `Figure` only after pyplot is set up."""
        image = io.BytesIO()
        with styled():
            self.savefig(image, format="png")
        return image.getvalue()


def panels(
    count: int, height: float = 3.0, columns: int = 3, wide: bool = False
) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels, in rows that are each `height` inches high."""
    if _in_column.get():
        columns = 1
        width, height = COLUMN, 0.75 * height
    else:
        columns = min(count, columns)
        width = WIDTH if wide or columns > 1 else WIDTH * 0.55
    rows = math.ceil(count / columns)
    figure = _Figure(figsize=(width, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
