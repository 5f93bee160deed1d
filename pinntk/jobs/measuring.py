"""A real run at its stops: its residuals, its solution and its kernel."""

import dataclasses
import math
from typing import Any

import numpy as np

from pinntk.diagnosis.inspection import Inspection
from pinntk.forecasts.pilot import MOST_ROWS
from pinntk.linalg.matrices import relative_distance
from pinntk.linalg.spectrum import eigenvalues
from pinntk.problems.terms import term_losses
from pinntk.progress import track
from pinntk.studies.setup import Setup
from pinntk.training.run import Run

_FEWEST_ROWS = 512  # of one term


def measure(setup: Setup, run: Run) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its figures and its arrays."""
    terms = setup.problem.terms
    first = dataclasses.replace(Inspection.of(setup, run.start), most_rows=_rows(setup, run))
    start, found = first.scaled_matrix, list[Any]()
    for state in track(run.states, "Kernel along training"):
        now = dataclasses.replace(first, state=state)
        matrix = now.scaled_matrix if found else start
        values = eigenvalues(matrix)
        moved = found and (values.any() or found[0][2].any())
        drift = relative_distance(matrix, start) if moved else 0.0
        found.append((np.concatenate(now.residuals(terms)), now.fields, values, drift))
    residuals, solutions, spectra, drifts = map(np.array, zip(*found, strict=True))
    arrays = {"residuals": residuals, "solution": solutions, "loss_history": run.history}
    figures: dict[str, Any] = {"loss": term_losses(terms, residuals), "drift": drifts.tolist()}
    figures |= {"drift_rows": len(start), "largest_eigenvalue": spectra[:, 0]}
    return figures, arrays | {"eigenvalues_along_training": spectra}


def _rows(setup: Setup, run: Run) -> int:
    """Of a term, so that the kernels cost about a twentieth of the training.

    A row in a step costs about as much as 24 entries of K.
    """
    entries = run.stops[-1] * sum(map(len, setup.problem.terms)) * 24 // 20
    return min(max(math.isqrt(entries // len(run.stops)), _FEWEST_ROWS), MOST_ROWS)
