"""Measures a real run at each of its stops: its residuals, its solution and its kernel."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pinntk.forecast.linearisation import MOST_ROWS
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.matrices import relative_distance
from pinntk.linalg.spectrum import eigenvalues
from pinntk.problem.terms import LossTerm, term_losses
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.study.windows import is_joined
from pinntk.training.objective import Objective, Trainable
from pinntk.training.run import Run, Status
from pinntk.util.progress import track

_FEWEST_SAMPLED_ROWS = 512  # of one term


class _Stop(NamedTuple):
    residuals: np.ndarray
    solution: np.ndarray
    matrix: Matrix


class AllStops(NamedTuple):
    """The measurements at every stop of a run, which the device may still be computing."""

    residuals: Float[Array, "stops rows"]
    solutions: Float[Array, "stops outputs"]
    matrices: list[Float[Array, "rows rows"]]
    are_finite: Bool[Array, ""]


def measure(
    experiment: Experiment, run: Run, started: AllStops | None = None
) -> tuple[Json, dict[str, np.ndarray]]:
    """The keys of `training` that are measured along a run, and the arrays behind them.

    The kernel's drift at a stop is ‖K − K₀‖ / ‖K₀‖, in the Frobenius norm. `started` is from
    `start_measuring`, if that was called ahead.
    """
    residuals, solutions, spectra, drifts = [], [], [], []
    first = None
    at_once = _on_host(started or start_measuring(experiment, run))
    for stop in at_once or _one_by_one(experiment, run):
        residuals.append(stop.residuals)
        solutions.append(stop.solution.reshape(len(experiment.study.fields), -1))
        spectra.append(eigenvalues(stop.matrix))
        if first is None:
            first = stop.matrix
            drifts.append(0.0)
        elif spectra[0].any() or spectra[-1].any():
            drifts.append(float(relative_distance(stop.matrix, first)))
        else:  # a kernel that was zero and still is
            drifts.append(0.0)
    arrays = {
        "residuals": np.array(residuals),
        "solution": np.array(solutions),
        "loss_history": run.history,
        "eigenvalues_along_training": np.array(spectra),
    }
    facts = {
        "loss": term_losses(experiment.problem.terms, arrays["residuals"]),
        "drift": drifts,
        "drift_rows": len(spectra[0]),
        "largest_eigenvalue": _largest(experiment, run, np.array(spectra)),
    }
    return facts, arrays


def _largest(experiment: Experiment, run: Run, spectra: np.ndarray) -> np.ndarray:
    """The largest eigenvalue of the whole K at each stop, from the `spectra` of its sample.

    A sample errs by much the same factor at every stop, and at the start that factor is known.
    """
    largest = spectra[:, 0]
    is_sample = spectra.shape[1] < sum(map(len, experiment.problem.terms))
    if not (is_sample and largest[0] > 0 and not is_joined(run)):
        return largest
    return largest * (experiment.kernels.spectrum("finite").eigenvalues[0] / largest[0])


def _one_by_one(experiment: Experiment, run: Run) -> Iterator[_Stop]:
    most_rows = _affordable_rows(experiment, run)
    for state in track(run.states, "Kernel along training"):
        now = Snapshot(experiment, run.start._replace(state=state), run.stages, most_rows=most_rows)
        residuals = np.concatenate(now.network.training_residuals)
        yield _Stop(residuals, now.network.fields, now.linearisation.scaled_matrix)


def start_measuring(experiment: Experiment, run: Run) -> AllStops | None:
    """Starts one compiled call for every stop of a small run among many. Other runs get None.

    It does not wait for the call, so the host can meanwhile work on another run.
    """
    is_plain = run.status == Status.finished and experiment.study.training.windows == 1
    if not (is_plain and experiment.is_small_among_many(copies=4 * len(run.states))):
        return None
    states = jax.tree.map(lambda *leaves: np.stack(leaves), *run.states)
    return _stops(run.start.objective, experiment.solution_term, states)


def _on_host(stops: AllStops | None) -> list[_Stop]:
    if stops is None or not stops.are_finite:
        return []
    rows, solutions = (np.asarray(part, np.float64) for part in (stops.residuals, stops.solutions))
    return list(map(_Stop, rows, solutions, map(kept, stops.matrices)))


@jax.jit
def _stops(objective: Objective, solution: LossTerm, states: Trainable) -> AllStops:
    def stop(state: Trainable) -> tuple[Any, ...]:
        kernel, rows = objective.linearised(state)
        residuals = jnp.concatenate(objective.residuals(state))
        return residuals, solution.residuals(kernel.model, state[1]), kernel.matrix(rows)

    rows, solutions, matrices = jax.lax.map(stop, states)
    return AllStops(rows, solutions, list(matrices), jnp.isfinite(matrices).all())


def _affordable_rows(experiment: Experiment, run: Run) -> int:
    """The rows of each term on which the kernels cost about a twentieth of the training.

    A row in a step costs about as much as 24 entries of K.
    """
    entries = run.stops[-1] * sum(map(len, experiment.problem.terms)) * 24 // 20
    return min(max(math.isqrt(entries // len(run.stops)), _FEWEST_SAMPLED_ROWS), MOST_ROWS)
