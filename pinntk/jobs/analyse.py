"""The `analyse` job: both kernels, their spectra, predicted beside real training, and findings."""

import dataclasses
from typing import Any

import numpy as np

from pinntk.diagnosis import diagnosing, remedies
from pinntk.diagnosis.inspection import Inspection, at_start, solution_error
from pinntk.forecasts import trust
from pinntk.jobs import report_arrays
from pinntk.jobs.spectrum import Examined, examine
from pinntk.linalg.spectrum import relative_distance, spectrum
from pinntk.problems.terms import blocks, row_weights
from pinntk.progress import track
from pinntk.resources import float_type
from pinntk.results.record import Result, plain
from pinntk.studies import running
from pinntk.studies.setup import Setup
from pinntk.training import loop

Arrays = dict[str, np.ndarray]

_MODES = 6


@dataclasses.dataclass(frozen=True)
class Start:
    """What is known before training. `predictors` is empty if there is no network."""

    summary: dict[str, Any]
    arrays: Arrays
    examined: dict[str, Examined]
    predictors: dict[str, Examined]

    @property
    def largest_rate(self) -> float:
        return float(
            max((found.dynamics.rates[0] for found in self.predictors.values()), default=0)
        )


def run_analysis(setup: Setup, train: bool = True, try_remedies: bool = False) -> Result:
    """Without `train`, only a pilot is run, and the diagnosis forecasts the rest."""
    start, settings, run = start_analysis(setup), setup.study.training, None
    steps = settings.steps if train else diagnosing.pilot_steps(settings.steps)
    if start.predictors:
        stops = loop.checkpoints(steps, settings.checkpoints)
        run = running.train(setup, stops, start.largest_rate)
    return finish_analysis(setup, start, run, True, try_remedies, pilot=steps < settings.steps)


def start_analysis(setup: Setup, like: Start | None = None) -> Start:
    """`like` has the same rows, weights and base kernel, which is then not examined again."""
    summary, problem = setup.header("analyse"), setup.problem
    exact = problem.exact(setup.test_points)
    if setup.study.training.optimizer == "gauss-newton":
        setup.require_room(copies=6, work="training.optimizer: Gauss–Newton")
    names = ["prior"] if setup.study.kernel else []
    names += ["infinite", "finite"] if setup.has_network else [] if names else ["infinite"]
    known = {n: found for n, found in like.examined.items() if n != "finite"} if like else {}
    examined = known | examine(setup, [name for name in names if name not in known], summary)
    if like:
        described = like.summary["spectra"] | summary["spectra"]
        summary["spectra"] = {name: described[name] for name in names}
    arrays = report_arrays.problem_arrays(problem, summary) | {"test_points": setup.test_points}
    if exact is not None:
        arrays["solution_exact"] = exact
    arrays |= report_arrays.kernel_arrays(problem, {n: found.gram for n, found in examined.items()})
    arrays |= {f"modes_{n}": f.dynamics.modes[:, :_MODES].copy() for n, f in examined.items()}
    summary |= dict.fromkeys(["distance", "training", "error", "diagnosis", "remedies"])
    # A kernel linearised about a stated solution says nothing of training from a random start.
    usable = ["infinite"] * problem.linear + ["finite"] if "finite" in examined else []
    predictors = {name: examined[name] for name in usable if name in examined}
    if "infinite" in predictors:
        summary["distance"] = examined["finite"].gram.distance_from(examined["infinite"].gram)
    return Start(summary | {"findings": []}, arrays, examined, predictors)


def finish_analysis(
    setup: Setup,
    start: Start,
    run: loop.Run | None,
    diagnose: bool = True,
    try_remedies: bool = False,
    pilot: bool = False,
) -> Result:
    """`run` is None if there is no network to train."""
    summary, arrays, settings = dict(start.summary), dict(start.arrays), setup.study.training
    if run is None:
        summary["trust"] = {"reliable": False, "reason": "There is no network to train."}
        return Result(plain(summary), arrays)
    summary["training"] = training = _measure(setup, run, arrays)
    rate = (settings.optimizer == "gd" and run.learning_rate) or 1 / (start.largest_rate or 1)
    training |= {"pilot": pilot} | _predict(setup, start.predictors, run.steps, rate, arrays)
    if (exact := arrays.get("solution_exact")) is not None:
        errors = [solution_error(solution, exact) for solution in arrays["solution"]]
        training["error"] = [error["relative_l2"] for error in errors]
        predicted = arrays[f"solution_predicted_{training['predicted_from']}"]
        training["predicted_error"] = [solution_error(p, exact)["relative_l2"] for p in predicted]
        summary["error"] = errors[-1] if run.status == "finished" else None
    epsilon = float(np.finfo(float_type()).eps)
    gap = trust.loss_gap(training["loss"], training["predicted_loss"], epsilon)
    summary["trust"] = trust.trust(settings, run.status, np.max(training["drift"]), gap)
    if diagnose:
        found = diagnosing.diagnose(setup, run)
        summary["diagnosis"], arrays = found.summary, arrays | found.arrays
        summary["findings"] = [finding.summary() for finding in found.findings]
        if try_remedies:
            summary["remedies"] = remedies.try_remedies(
                setup, found.findings, None if pilot else run
            )
    return Result(plain(summary), arrays)


def _term_losses(setup: Setup, residuals: np.ndarray) -> Arrays:
    terms = setup.problem.terms
    with np.errstate(over="ignore"):
        weighted = row_weights(terms) * residuals**2
    return {name: weighted[:, rows].sum(axis=1) for name, rows in blocks(terms).items()}


def _measure(setup: Setup, run: loop.Run, arrays: Arrays) -> dict[str, Any]:
    """The real run at its checkpoints."""
    problem = setup.problem
    start = at_start(setup).scaled_matrix
    residuals, solutions, eigenvalues = [], [], []
    drift: list[float] = []
    for state in track(run.states, "Kernel along training"):
        now = Inspection(setup, state)
        residuals.append(np.concatenate(now.residuals(problem.terms)))
        solutions.append(now.solution.reshape(len(problem.fields), -1))
        matrix = now.scaled_matrix if drift else start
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
        "drift_rows": len(start),
        "largest_eigenvalue": [values[0] for values in eigenvalues],
        "unknowns": {name: [state[1][name] for state in run.states] for name in problem.unknowns},
    }


def _predict(
    setup: Setup, predictors: dict[str, Examined], stops: list[int], rate: float, arrays: Arrays
) -> dict[str, Any]:
    """Gradient descent and gradient flow from the real network's initial residuals."""
    initial, start = arrays["residuals"][0], arrays["solution"][0]
    steps, decay = np.array(stops), setup.study.training.decay_per_step
    times = rate * (steps if decay == 1 else (1 - decay**steps) / (1 - decay))
    curves = {}
    for name, found in track(list(predictors.items()), "Predictions"):
        cross, modes = found.to_outputs(), found.dynamics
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
        "prediction_error_bound": _error_bound(predictors[first], float(times[-1])),
    }


def _error_bound(found: Examined, time: float) -> float:
    """How far a low-rank factor can move the predicted weighted residuals, relative to the start.

    Two stable linear iterations part by at most the time times the distance of their matrices.
    """
    if isinstance(found.gram.matrix, np.ndarray):
        return 0.0
    return time * 2 * float(found.dynamics.root_weights**2 @ np.abs(found.gram.matrix.remainder))
