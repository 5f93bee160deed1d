"""The self-contained report: one file, with no script and nothing fetched."""

import base64
import io
from typing import Any

import jinja2

from pinntk.report import words
from pinntk.report.figures import figures
from pinntk.report.mathml import mathml
from pinntk.report.style import Drawn, styled
from pinntk.studies.results import Result


def page(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pinntk.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["math"] = _math
    shown = {
        name: _embedded(n, drawn) for n, (name, drawn) in enumerate(figures(result).items(), 1)
    }
    template = environment.get_template("report.html.j2")
    return template.render(
        summary=result.summary, study=result["study"], figures=shown, words=words
    )


def _math(formula: str | float) -> str:
    """A formula typeset, or the name of the Python function that stood in its place."""
    return formula if isinstance(formula, str) and formula.startswith("<") else mathml(formula)


def _embedded(number: int, drawn: Drawn) -> dict[str, Any]:
    image = io.BytesIO()
    with styled():
        drawn.figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    return {
        "number": number,
        "caption": drawn.caption,
        "inches": drawn.figure.get_figwidth(),
        "source": "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode(),
    }
