"""The `analyse` job: both kernels, their spectra, and predicted beside real training."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pinntk.analysis import trust
from pinntk.kernels.finite import apply_rows
from pinntk.linalg.spectrum import relative_distance, spectrum
from pinntk.problems.terms import blocks, linearise, row_weights
from pinntk.progress import track
from pinntk.resources import float_type
from pinntk.studies import pictures
from pinntk.studies.results import Result, plain
from pinntk.studies.setup import Setup
from pinntk.studies.spectral import Examined, examine
from pinntk.training import loop, step_size

_ADAM_RATE = 1e-3
_MOST_WATCHED_ROWS = 1500  # along training, a larger kernel is measured on an even subset of rows


def run_analysis(setup: Setup) -> Result:
    summary, problem = setup.header("analyse"), setup.problem
    points = problem.test_points()
    exact = problem.exact(points)
    names = ["prior"] if setup.study.kernel else []
    names += ["infinite", "finite"] if setup.has_network else [] if names else ["infinite"]
    examined = examine(setup, names, summary)
    arrays = pictures.problem_arrays(problem, summary) | {"test_points": points}
    if exact is not None:
        arrays["solution_exact"] = exact
    for name, found in examined.items():
        arrays |= pictures.kernel_arrays(name, found)
    summary |= {"distance": None, "training": None, "error": None, "findings": []}
    if "finite" not in examined:
        summary["trust"] = {"reliable": False, "reason": "There is no network to train."}
        return Result(plain(summary), arrays)

    if "infinite" in examined:
        summary["distance"] = relative_distance(
            examined["finite"].matrix, examined["infinite"].matrix
        )
    predictors = {name: found for name, found in examined.items() if name != "prior"}
    largest_rate = max(found.dynamics.rates[0] for found in predictors.values())
    run = _train(setup, largest_rate)
    summary["training"] = training = _measure(setup, run, examined["finite"], points, arrays)
    descent = setup.study.training.optimizer == "gd"
    rate = (run.learning_rate if descent else None) or 1 / (largest_rate or 1)
    training |= _predict(setup, predictors, run.steps, rate, points, arrays)
    if exact is not None:
        errors = [solution_error(solution, exact) for solution in arrays["solution"]]
        training["error"] = [error["relative_l2"] for error in errors]
        predicted = arrays[f"solution_predicted_{training['predicted_from']}"]
        training["predicted_error"] = [solution_error(p, exact)["relative_l2"] for p in predicted]
        summary["error"] = errors[-1] if run.status == "finished" else None

    gap = trust.loss_gap(
        training["loss"], training["predicted_loss"], float(np.finfo(float_type()).eps)
    )
    summary["trust"] = trust.trust(
        training["optimizer"], run.status, np.max(training["drift"]), gap
    )
    if setup.own_model is None:
        summary["findings"] += trust.rough_activation(setup.network_smoothness(), setup.rows.order)
    if descent:
        summary["findings"] += trust.unstable_step(
            rate, examined["finite"].dynamics.stability_limit
        )
    return Result(plain(summary), arrays)


def solution_error(solution: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """Over the fields that have an exact solution. The relative error of a zero solution is NaN."""
    known = np.isfinite(exact)
    largest = float(np.abs(solution[known] - exact[known]).max())
    return {"relative_l2": relative_distance(solution[known], exact[known]), "max": largest}


def _train(setup: Setup, largest_rate: float) -> loop.Run:
    settings, problem = setup.study.training, setup.problem
    stops = loop.checkpoints(settings.steps, settings.checkpoints)
    train = functools.partial(
        loop.train, setup.model, problem.terms, problem.unknowns, settings.optimizer
    )
    if settings.optimizer == "lbfgs":
        return train(None, stops)
    if settings.learning_rate != "auto":
        return train(settings.learning_rate, stops)
    if settings.optimizer == "adam":
        return train(_ADAM_RATE, stops)
    return step_size.descend(train, largest_rate, stops)


def _term_losses(setup: Setup, residuals: np.ndarray) -> dict[str, np.ndarray]:
    terms = setup.problem.terms
    with np.errstate(over="ignore"):
        weighted = row_weights(terms) * residuals**2
    return {name: weighted[:, rows].sum(axis=1) for name, rows in blocks(terms).items()}


def _measure(
    setup: Setup,
    run: loop.Run,
    initial: Examined,
    points: np.ndarray,
    arrays: dict[str, np.ndarray],
) -> dict[str, Any]:
    """The real run at its checkpoints."""
    problem, outputs = setup.problem, setup.problem.solution_rows(points)
    watched = np.arange(0, len(setup.rows), -(-len(setup.rows) // _MOST_WATCHED_ROWS))
    start = initial.matrix[np.ix_(watched, watched)]
    rows = setup.rows.take(watched)
    residuals, solutions, drift, eigenvalues = [], [], [], []
    for step, state in track(
        list(zip(run.steps, run.states, strict=True)), "Kernel along training"
    ):
        model = setup.model.with_params(state[0])
        residuals.append(np.concatenate(loop.residuals(setup.model, problem.terms, state)))
        solutions.append(np.reshape(_apply(model, outputs.atoms), (-1, len(points))))
        if not problem.linear:
            rows = linearise(problem.terms, model, state[1])[0].take(watched)
        matrix = np.asarray(setup.finite_kernel.at(model).matrix(rows)) if step else start
        drift.append(relative_distance(matrix, start))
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
        "drift": drift,
        "drift_rows": len(watched),
        "largest_eigenvalue": [values[0] for values in eigenvalues],
        "unknowns": {name: [state[1][name] for state in run.states] for name in problem.unknowns},
    }


_apply = jax.jit(apply_rows)


def _predict(
    setup: Setup,
    predictors: dict[str, Examined],
    steps: Sequence[int],
    rate: float,
    points: np.ndarray,
    arrays: dict[str, np.ndarray],
) -> dict[str, Any]:
    """Gradient descent and gradient flow from the real network's initial residuals."""
    outputs, initial = setup.problem.solution_rows(points), arrays["residuals"][0]
    times, start = rate * np.array(steps), arrays["solution"][0]
    curves = {}
    for name, found in track(list(predictors.items()), "Predictions"):
        cross, modes = found.kernel.matrix(outputs, setup.rows), found.dynamics
        for label, when in (("predicted", (np.array(steps), rate)), ("flow", (times, None))):
            change = modes.change(cross, initial, *when)
            arrays[f"solution_{label}_{name}"] = start + change.reshape(-1, *start.shape)
        curves[name] = {
            "descent": _term_losses(setup, modes.residuals(initial, np.array(steps), rate)),
            "flow": _term_losses(setup, modes.residuals(initial, times)),
        }
        arrays[f"initial_loss_by_mode_{name}"] = modes.components(initial) ** 2
    first = next(iter(predictors))
    return {
        "predicted_loss": curves[first]["descent"],
        "predicted_from": first,
        "predicted_learning_rate": rate,
        "predictions": curves,
    }
