"""The jobs, from Python. Each takes a study file, an example's name, a dict or a `Study`.

They share these options:

- `overrides`: dotted keys to values, as in `{"network.width": 512}`.
- `seed`: moves the network's weights only.
- `precision`: "float64" (the default, whatever JAX is set to) or "float32" (the default on TPU).
- `engine`: "auto", "taylor" or "neural-tangents".
- `model`: your own network in place of `[network]`; see `as_model`.
- `stax`: a `stax` model or `kernel_fn` that gives the infinite-width kernel.
- `memory`: the budget, such as "4GB".
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from pinntk.resources import computing
from pinntk.studies import results
from pinntk.studies.analysing import run_analysis
from pinntk.studies.loading import Source, load_study
from pinntk.studies.posterior import Posterior
from pinntk.studies.setup import Setup
from pinntk.studies.solving import solve_study
from pinntk.studies.spectral import run_spectrum

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Options(TypedDict, total=False):
    overrides: Mapping[str, Any] | None
    seed: int
    precision: str | None
    engine: str
    model: Any
    stax: Any
    memory: int | str | None


@dataclasses.dataclass(frozen=True, repr=False)
class Result(results.Result):
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz.

    `result["trust"]` is short for `result.summary["trust"]`.
    """

    def __repr__(self) -> str:
        from pinntk.report.words import sentences

        return "\n".join(f"{label}: {text}" for label, text in sentences(self.summary))

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from pinntk.report.figures import figures

        return {name: drawn.figure for name, drawn in figures(self).items()}

    def html(self) -> str:
        """The self-contained report."""
        from pinntk.report.html import page

        return page(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write summary.json, arrays.npz and report.html, and return the report's path."""
        path = results.output_folder(folder)
        self.write_data(path)
        (path / "report.html").write_text(self.html(), "utf-8")
        return path / "report.html"


@dataclasses.dataclass(frozen=True, repr=False)
class Solution(Result):
    """`posterior` gives the mean, variance and samples of the fields or of any linear operator."""

    posterior: Posterior


@contextlib.contextmanager
def _prepared(
    study: Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    precision: str | None = None,
    engine: str = "auto",
    model: Any = None,
    stax: Any = None,
    memory: int | str | None = None,
) -> Iterator[Setup]:
    with computing(precision, memory):
        yield Setup(load_study(study, overrides), seed, engine, model, stax)


def analyse(
    study: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    train: bool = True,
    try_remedies: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Both kernels, their spectra, predicted beside real training, and findings.

    The result is saved in `out` if given. Without `train` the diagnosis comes from a short pilot
    run. `try_remedies` trains each remedy beside the original.
    """
    with _prepared(study, **options) as setup:
        if out is not None and setup.problem:  # a study at fault leaves no empty folder behind
            results.output_folder(out)
        found = run_analysis(setup, train, try_remedies)
    result = Result(found.summary, found.arrays)
    if out is not None:
        result.save(out)
    return result


def solve(
    study: Source, *, out: str | os.PathLike[str] | None = None, **options: Unpack[Options]
) -> Solution:
    """The Gaussian process of `[kernel]`, or else of the NTK, conditioned on every term."""
    with _prepared(study, **options) as setup:
        if out is not None and setup.problem:
            results.output_folder(out)
        found, posterior = solve_study(setup)
    solution = Solution(found.summary, found.arrays, posterior)
    if out is not None:
        solution.save(out)
    return solution


def kernel_matrix(study: Source, *, finite: bool = False, **options: Unpack[Options]) -> np.ndarray:
    """The unweighted K of the infinite-width NTK, the `[kernel]` table or the `finite` network."""
    with _prepared(study, **options) as setup:
        return setup.matrix(setup.finite_kernel if finite else setup.base_kernel())


def spectrum(
    study: Source,
    *,
    finite: bool = False,
    tolerance: float | None = None,
    prove: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Validity and the eigenvalues of K, down to `tolerance` · λmax.

    `finite` adds the finite network's. `prove` certifies a squared exponential rigorously.
    """
    with _prepared(study, **options) as setup:
        found = run_spectrum(setup, finite, tolerance, prove)
    return Result(found.summary, found.arrays)
