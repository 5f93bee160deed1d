"""All the figures that a result has data for, in the order of its report."""

from pinntk.report import finding_figures, kernel_figures, solution, training_figures
from pinntk.report.style import Drawn, styled
from pinntk.studies.results import Result

_FIGURES = {
    "coefficients": kernel_figures.coefficients,
    "kernels": kernel_figures.heat_maps,
    "spectra": kernel_figures.spectra,
    "eigenvectors": kernel_figures.eigenvectors,
    "loss": training_figures.losses,
    "drift": training_figures.along_training,
    "solution": training_figures.solution,
    "posterior": solution.posterior,
    "likelihood": solution.likelihood,
}


def figures(result: Result) -> dict[str, Drawn]:
    with styled():
        shown = {name: drawn for name, draw in _FIGURES.items() if (drawn := draw(result))}
        return finding_figures.pictures(result) | shown
