"""The `analyse` job: both kernels, their spectra, predicted beside real training, and findings."""

from typing import Any

import numpy as np

from pinntk.analysis import trust
from pinntk.linalg.spectrum import relative_distance, spectrum
from pinntk.problems.terms import blocks, row_weights
from pinntk.progress import track
from pinntk.resources import float_type
from pinntk.studies import diagnosing, pictures, remedies, running
from pinntk.studies.inspection import Inspection, solution_error
from pinntk.studies.results import Result, plain
from pinntk.studies.setup import Setup
from pinntk.studies.spectral import Examined, examine
from pinntk.training import loop

Arrays = dict[str, np.ndarray]

_MOST_WATCHED_ROWS = 1500  # along training, a larger kernel is measured on an even subset of rows


def run_analysis(
    setup: Setup, train: bool = True, try_remedies: bool = False, run: loop.Run | None = None
) -> Result:
    """Without `train`, only a pilot is run, and the diagnosis forecasts the rest.

    A `run` that was trained elsewhere is analysed in place of a new one.
    """
    summary, problem, settings = setup.header("analyse"), setup.problem, setup.study.training
    exact = problem.exact(setup.test_points)
    names = ["prior"] if setup.study.kernel else []
    names += ["infinite", "finite"] if setup.has_network else [] if names else ["infinite"]
    examined = examine(setup, names, summary)
    arrays = pictures.problem_arrays(problem, summary) | {"test_points": setup.test_points}
    if exact is not None:
        arrays["solution_exact"] = exact
    for name, found in examined.items():
        arrays |= pictures.kernel_arrays(name, found)
    summary |= dict.fromkeys(["distance", "training", "error", "diagnosis", "remedies"])
    if "finite" not in examined:
        nothing = {"reliable": False, "reason": "There is no network to train."}
        return Result(plain(summary | {"trust": nothing, "findings": []}), arrays)

    # A kernel linearised about a stated solution says nothing of training from a random start.
    predictors = {
        n: examined[n] for n in examined if n == "finite" or (n == "infinite" and problem.linear)
    }
    if "infinite" in predictors:
        summary["distance"] = relative_distance(
            examined["finite"].matrix, examined["infinite"].matrix
        )
    largest_rate = max(found.dynamics.rates[0] for found in predictors.values())
    steps = settings.steps if train else diagnosing.pilot_steps(settings.steps)
    run = run or running.train(setup, loop.checkpoints(steps, settings.checkpoints), largest_rate)
    summary["training"] = training = _measure(setup, run, examined["finite"], arrays)
    training["pilot"] = steps < settings.steps
    rate = (run.learning_rate if settings.optimizer == "gd" else None) or 1 / (largest_rate or 1)
    training |= _predict(setup, predictors, np.array(run.steps), rate, arrays)
    if exact is not None:
        errors = [solution_error(solution, exact) for solution in arrays["solution"]]
        training["error"] = [error["relative_l2"] for error in errors]
        predicted = arrays[f"solution_predicted_{training['predicted_from']}"]
        training["predicted_error"] = [solution_error(p, exact)["relative_l2"] for p in predicted]
        summary["error"] = errors[-1] if run.status == "finished" else None

    gap = trust.loss_gap(
        training["loss"], training["predicted_loss"], float(np.finfo(float_type()).eps)
    )
    summary["trust"] = trust.trust(settings, run.status, np.max(training["drift"]), gap)
    diagnosis = diagnosing.diagnose(setup, run)
    summary["diagnosis"] = diagnosis.summary
    summary["findings"] = [finding.summary() for finding in diagnosis.findings]
    if try_remedies:
        summary["remedies"] = remedies.try_remedies(
            setup, diagnosis.findings, None if training["pilot"] else run
        )
    return Result(plain(summary), arrays | diagnosis.arrays)


def _term_losses(setup: Setup, residuals: np.ndarray) -> Arrays:
    terms = setup.problem.terms
    with np.errstate(over="ignore"):
        weighted = row_weights(terms) * residuals**2
    return {name: weighted[:, rows].sum(axis=1) for name, rows in blocks(terms).items()}


def _measure(setup: Setup, run: loop.Run, initial: Examined, arrays: Arrays) -> dict[str, Any]:
    """The real run at its checkpoints."""
    problem = setup.problem
    watched = np.arange(0, len(setup.rows), -(-len(setup.rows) // _MOST_WATCHED_ROWS))
    start = initial.matrix[np.ix_(watched, watched)]
    residuals, solutions, eigenvalues = [], [], []
    drift: list[float] = []
    for state in track(run.states, "Kernel along training"):
        now = Inspection(setup, state)
        residuals.append(np.concatenate(now.residuals(problem.terms)))
        solutions.append(now.solution.reshape(len(problem.fields), -1))
        kernel = setup.finite_kernel.at(now.model)
        matrix = np.asarray(kernel.matrix(now.rows.take(watched))) if drift else start
        drift.append(relative_distance(matrix, start) if start.any() or matrix.any() else 0.0)
        eigenvalues.append(spectrum(matrix).eigenvalues)
    arrays |= {
        "residuals": np.array(residuals),
        "solution": np.array(solutions),
        "eigenvalues_along_training": np.array(eigenvalues),
        "loss_history": run.history,
    }
    return {
        "status": run.status,
        "optimizer": setup.study.training.optimizer,
        "learning_rate": run.learning_rate,
        "steps": run.steps,
        "stopped_at": len(run.history) - (run.status != "diverged"),
        "parameters": setup.model.size,
        "loss": _term_losses(setup, arrays["residuals"]),
        "weight_factors": dict(zip(problem.stated, np.transpose(run.factors), strict=True)),
        "drift": drift,
        "drift_rows": len(watched),
        "largest_eigenvalue": [values[0] for values in eigenvalues],
        "unknowns": {name: [state[1][name] for state in run.states] for name in problem.unknowns},
    }


def _predict(
    setup: Setup, predictors: dict[str, Examined], steps: np.ndarray, rate: float, arrays: Arrays
) -> dict[str, Any]:
    """Gradient descent and gradient flow from the real network's initial residuals."""
    initial, start = arrays["residuals"][0], arrays["solution"][0]
    decay = setup.study.training.decay_per_step
    times = rate * (steps if decay == 1 else (1 - decay**steps) / (1 - decay))
    curves = {}
    for name, found in track(list(predictors.items()), "Predictions"):
        cross, modes = found.kernel.matrix(setup.outputs, setup.rows), found.dynamics
        changes = {
            "predicted": modes.change(cross, initial, steps, rate, decay),
            "flow": modes.change(cross, initial, times),
        }
        for label, change in changes.items():
            arrays[f"solution_{label}_{name}"] = start + change.reshape(-1, *start.shape)
        curves[name] = {
            "descent": _term_losses(setup, modes.residuals(initial, steps, rate, decay)),
            "flow": _term_losses(setup, modes.residuals(initial, times)),
        }
        with np.errstate(over="ignore"):
            arrays[f"initial_loss_by_mode_{name}"] = modes.components(initial) ** 2
    first = next(iter(predictors))
    return {
        "predicted_loss": curves[first]["descent"],
        "predicted_from": first,
        "predicted_learning_rate": rate,
        "predictions": curves,
    }
