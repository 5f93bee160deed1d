"""All the figures that a result has data for, in the order of its report."""

from collections.abc import Callable

from pinntk.report import (
    backend,  # noqa: F401
    compare_figures,
    cure_figures,
    domain,
    finding_figures,
    inverse_figures,
    kernel_figures,
    optimizer_figures,
    parameter_figures,
    posterior_figures,
    solution_figures,
    sweep_figures,
    training_figures,
)
from pinntk.report.style import Drawn, styled
from pinntk.report.words import Summary
from pinntk.results.files import Stored


def _heat_maps(result: Stored) -> Drawn | None:
    """The kernel matrices, if the result has them. The runs of a sweep do not."""
    kept = any(name.startswith(("kernel_", "sampled_kernel_")) for name in result.arrays)
    return kernel_figures.heat_maps(result) if kept else None


_FIGURES = {
    "cure": cure_figures.trials,
    "points": domain.term_points,
    "coefficients": kernel_figures.coefficients,
    "kernels": _heat_maps,
    "spectra": kernel_figures.spectra,
    "eigenvectors": kernel_figures.eigenvectors,
    "loss": training_figures.losses,
    "forecast": optimizer_figures.forecast,
    "optimizers": optimizer_figures.rates,
    "drift": training_figures.along_training,
    "solution": solution_figures.solution,
    "slices": solution_figures.slices,
    "parameters": parameter_figures.along_parameters,
    "bands": inverse_figures.bands,
    "other_solutions": inverse_figures.other_solutions,
    "posterior": posterior_figures.posterior,
    "likelihood": posterior_figures.likelihood,
}


def figures(result: Stored, is_wanted: Callable[[str], bool] = lambda _: True) -> dict[str, Drawn]:
    """The figures of one result, by name. Those of its findings are wanted as "findings"."""
    with styled():
        drawn = {name: draw(result) for name, draw in _FIGURES.items() if is_wanted(name)}
        pictures = finding_figures.pictures(result) if is_wanted("findings") else {}
        return pictures | {name: one for name, one in drawn.items() if one}


def table_figures(summary: Summary) -> dict[str, Drawn]:
    """The figures of a comparison or a sweep, by name."""
    with styled():
        return (compare_figures if summary["job"] == "compare" else sweep_figures).pictures(summary)
