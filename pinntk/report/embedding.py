"""A figure as an image within a page. Most of a small job's report is spent here."""

import base64
import io

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation, NullLocator

from pinntk.report.style import styled

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_FEW_DECADES = 3  # up to here a logarithmic axis has minor ticks


def as_source(figure: Figure) -> str:
    """A figure as an SVG data URL, for the `src` of an `img`."""
    image = io.BytesIO()
    with styled():
        for axes in figure.axes:
            _simplify(axes.xaxis)
            _simplify(axes.yaxis)
        if engine := figure.get_layout_engine():  # which `savefig` would draw everything twice for
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _simplify(axis: Axis) -> None:
    """Labels powers of ten in plain text, since Matplotlib parses each formula slowly."""
    if not isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
        return
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "symlog" or high > 100 * low:
        axis.set_major_formatter(FuncFormatter(_power))
        axis.set_minor_formatter("")
    else:  # where the ticks between powers have labels, which must be short
        axis.set_major_formatter("{x:g}")
        every = bool(high < 3 * low)
        axis.set_minor_formatter(lambda x, _: f"{x:g}" if every or f"{x:e}"[0] in "25" else "")
    if axis.get_scale() == "symlog" or high > 10**_FEW_DECADES * low:
        axis.set_minor_locator(NullLocator())


def _power(value: float, _: int) -> str:
    if not value:
        return "0"
    power = "10" + str(round(np.log10(abs(value)))).translate(_RAISED)
    return f"−{power}" if value < 0 else power
