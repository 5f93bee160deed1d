"""All the figures that a result has data for, in the order of its report."""

from pinntk.report import (
    backend,  # noqa: F401
    compare_figures,
    cure_figures,
    domain,
    finding_figures,
    kernel_figures,
    optimizer_figures,
    solution,
    solution_figures,
    sweep_figures,
    training_figures,
)
from pinntk.report.style import Drawn, styled
from pinntk.report.words import Summary
from pinntk.results.files import Stored


def _heat_maps(result: Stored) -> Drawn | None:
    """The runs of a sweep are stored without their matrices."""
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
    "posterior": solution.posterior,
    "likelihood": solution.likelihood,
}


def figures(result: Stored) -> dict[str, Drawn]:
    with styled():
        shown = {name: drawn for name, draw in _FIGURES.items() if (drawn := draw(result))}
        return finding_figures.pictures(result) | shown


def table_figures(summary: Summary) -> dict[str, Drawn]:
    with styled():
        return (compare_figures if summary["job"] == "compare" else sweep_figures).pictures(summary)
