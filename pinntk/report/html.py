"""The self-contained report: one file, with no script and nothing fetched."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from pinntk.errors import InputError
from pinntk.report import backend, cure_words, second_process, table_words, verdict_words, words  # noqa: F401
from pinntk.report.embedding import as_source
from pinntk.report.figures import figures, table_figures
from pinntk.report.mathml import mathml
from pinntk.report.second_process import SLOWEST, Embedded
from pinntk.report.style import Drawn
from pinntk.results.files import Stored

_CELL = "text-align: left; vertical-align: top; white-space: pre-line"


def page(result: Stored) -> str:
    """The HTML report of one result."""
    title = result["study"]["title"] or "Study"
    theirs = second_process.begin(result)
    if theirs is None:
        shown = embedded_figures(result)
    else:
        shown = embedded_figures(result, lambda name: name not in SLOWEST)
        shown |= theirs() or embedded_figures(result, SLOWEST.__contains__)
    return _render("report.html.j2", title, result.summary, shown)


def embedded_figures(result: Stored, is_wanted: Callable[[str], bool] = lambda _: True) -> Embedded:
    """The wanted figures of a result, as its page holds them."""
    return _embedded(figures(result, is_wanted))


def table_page(summary: words.Summary) -> str:
    """The HTML report of a comparison or a sweep."""
    return _render("table.html.j2", summary["title"], summary, _embedded(table_figures(summary)))


def excerpt(summary: words.Summary) -> str:
    """The summary alone, for a notebook. The classes keep MathJax away from users' text."""
    rows = Markup().join(
        Markup('<tr><th style="{2}">{0}</th><td style="{2}">{1}</td></tr>').format(*line, _CELL)
        for line in [("Study", summary["study"]["title"] or ""), *words.sentences(summary)]
        if line[1]
    )
    return str(Markup('<table class="tex2jax_ignore mathjax_ignore">{}</table>').format(rows))


def _render(template: str, title: str, summary: words.Summary, shown: Embedded) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pinntk.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["math"] = _math
    environment.globals |= {"words": words, "table_words": table_words}
    environment.globals |= {"cure_words": cure_words, "verdict_words": verdict_words}
    return environment.get_template(template).render(
        title=title, summary=summary, study=summary["study"], figures=shown
    )


def _math(formula: str | float | Mapping[str, Any]) -> str:
    """A formula typeset, or words for the table or the Python function that stood in its place."""
    if isinstance(formula, Mapping):
        method = formula["interpolation"]
        how = f"{method} interpolation" if method else "the points"
        return f"{how} of {formula['table']['file'] or 'a table'}"
    try:
        return mathml(formula)
    except InputError:  # a function's name, or the formula of a variant that failed for it
        return str(formula)


def _embedded(drawn: dict[str, Drawn]) -> Embedded:
    return {
        name: {
            "caption": one.caption,
            "inches": one.figure.get_figwidth(),
            "source": as_source(one.figure),
        }
        for name, one in drawn.items()
    }
