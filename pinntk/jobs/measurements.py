"""A real run at its stops: its residuals, its solution and its kernel."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pinntk.forecast.linearisation import MOST_ROWS
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.matrices import relative_distance
from pinntk.linalg.spectrum import eigenvalues
from pinntk.problem.terms import LossTerm, term_losses
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import examine
from pinntk.study.snapshot import Snapshot
from pinntk.training.objective import Objective, Trainable
from pinntk.training.run import Run
from pinntk.util.deadline import check_deadline
from pinntk.util.devices import is_repeated
from pinntk.util.progress import track

_FEWEST_ROWS = 512  # of one term
_FEW_ROWS = 128

Stop = tuple[np.ndarray, np.ndarray, Matrix]  # the residuals, the solution and K


def measure(experiment: Experiment, run: Run) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its figures and its arrays."""
    terms, found, start = experiment.problem.terms, list[Any](), None
    for rows, solution, matrix in _at_once(experiment, run) or _in_turn(experiment, run):
        values, start = eigenvalues(matrix), matrix if start is None else start
        moved = found and (values.any() or found[0][2].any())
        drift = relative_distance(matrix, start) if moved else 0.0
        found.append((rows, solution.reshape(len(experiment.study.fields), -1), values, drift))
    residuals, solutions, spectra, drifts = map(np.array, zip(*found, strict=True))
    arrays = {"residuals": residuals, "solution": solutions, "loss_history": run.history}
    figures: dict[str, Any] = {"loss": term_losses(terms, residuals), "drift": drifts.tolist()}
    figures |= {"drift_rows": spectra.shape[1], "largest_eigenvalue": _largest(experiment, spectra)}
    return figures, arrays | {"eigenvalues_along_training": spectra}


def _largest(experiment: Experiment, spectra: np.ndarray) -> np.ndarray:
    """A sample errs by much the same factor at every stop, and at the start the factor is known."""
    sampled = spectra.shape[1] < sum(map(len, experiment.problem.terms))
    if not (sampled and spectra[0, 0] > 0 and experiment.study.training.windows == 1):
        return spectra[:, 0]
    whole = examine(experiment, ["finite"])["finite"].spectrum().eigenvalues[0]
    return spectra[:, 0] * (whole / spectra[0, 0])


def _in_turn(experiment: Experiment, run: Run) -> Iterator[Stop]:
    most_rows = _rows(experiment, run)
    for state in track(run.states, "Kernel along training"):
        check_deadline()
        now = Snapshot(experiment, run.start._replace(state=state), run.stages, most_rows=most_rows)
        residuals = np.concatenate(now.network.training_residuals)
        yield residuals, now.network.fields.ravel(), now.scaled_matrix


def _at_once(experiment: Experiment, run: Run) -> list[Stop]:
    """For a small run among many, whose time would go into calls. Otherwise nothing."""
    terms, whole = (
        experiment.problem.terms,
        run.status == "finished" and experiment.plan.settings.windows == 1,
    )
    if not (whole and is_repeated() and sum(map(len, terms)) <= _FEW_ROWS):
        return []
    states = jax.tree.map(lambda *leaves: np.stack(leaves), *run.states)
    rows, solutions, matrices, sound = _stops(run.start.objective, experiment.solution_term, states)
    rows, solutions = np.asarray(rows, np.float64), np.asarray(solutions, np.float64)
    return list(zip(rows, solutions, map(kept, matrices), strict=True)) if sound else []


@jax.jit
def _stops(objective: Objective, solution: LossTerm, states: Trainable) -> tuple[Any, ...]:
    def stop(state: Trainable) -> tuple[Any, ...]:
        (kernel, rows), trained = objective.linearised(state), objective.residuals(state)
        return (
            jnp.concatenate(trained),
            solution.residuals(kernel.model, state[1]),
            kernel.matrix(rows),
        )

    rows, solutions, matrices = jax.lax.map(stop, states)
    return rows, solutions, list(matrices), jnp.isfinite(matrices).all()


def _rows(experiment: Experiment, run: Run) -> int:
    """Of a term, so that the kernels cost about a twentieth of the training.

    A row in a step costs about as much as 24 entries of K.
    """
    entries = run.stops[-1] * sum(map(len, experiment.problem.terms)) * 24 // 20
    return min(max(math.isqrt(entries // len(run.stops)), _FEWEST_ROWS), MOST_ROWS)
