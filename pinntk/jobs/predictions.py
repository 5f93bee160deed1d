"""The parts of a record that come from a frozen kernel: predictions, forecasts and their rates."""

from typing import Any

import numpy as np

from pinntk.diagnosis.assessment import Assessment
from pinntk.forecast import preconditioned
from pinntk.forecast.flow import forecast
from pinntk.problem.terms import term_losses
from pinntk.results.record import Json, Spectrum
from pinntk.spectra.summary import describe_rates
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Run
from pinntk.util.progress import track

_WINDOWS = "Only the first window is forecast, since each later one starts from a trained network."
_UNCONFIRMED = "The pilot's error could not be confirmed, so the true one may lie above the range."


def predicted_descent(
    experiment: Experiment, run: Run, residuals: np.ndarray, fields: np.ndarray
) -> tuple[Json, dict[str, np.ndarray]]:
    """Gradient descent and gradient flow under each initial kernel, at the stops of a `run`.

    They start from these `residuals` and `fields`. It returns keys of `training`, and arrays.
    """
    settings, terms = experiment.study.training, experiment.problem.terms
    kernels = experiment.kernels.predictors()
    rate = run.learning_rate if settings.method.is_descent else None
    rate = rate or 1 / (experiment.kernels.largest_rate() or 1)
    steps, decay = np.array(run.stops), settings.decay ** (1 / max(settings.total, 1))
    times = rate * (steps if decay == 1 else (1 - decay**steps) / (1 - decay))  # Σ of the steps
    curves, arrays = {}, {}
    for name, kernel in track(list(kernels.items()), "Predictions"):
        descent = forecast(
            kernel, steps, residuals, outputs=experiment.outputs, learning_rate=rate, decay=decay
        )
        flow = forecast(kernel, times, residuals, outputs=experiment.outputs)
        curves[name] = {
            "descent": term_losses(terms, descent.residuals),
            "flow": term_losses(terms, flow.residuals),
        }
        arrays[f"solution_predicted_{name}"] = fields + descent.moves.reshape(-1, *fields.shape)
        arrays[f"solution_flow_{name}"] = fields + flow.moves.reshape(-1, *fields.shape)
        with np.errstate(over="ignore"):
            arrays[f"initial_loss_by_mode_{name}"] = kernel.modes.components(residuals) ** 2
    name, first = next(iter(kernels.items()))
    facts = {
        "predicted_loss": curves[name]["descent"],
        "predicted_from": name,
        "predicted_learning_rate": rate,
        "predictions": curves,
        # Two stable linear flows part by at most the time times the distance of their matrices.
        "prediction_error_bound": times[-1] * first.gram.rate_error(first.modes),
    }
    return facts, arrays


def prepare_descent(experiment: Experiment) -> None:
    """Computes ahead the costly part of `predicted_descent`, which does not depend on the run."""
    for kernel in experiment.kernels.predictors().values():
        kernel.cross(experiment.outputs)


def forecast_summary(assessment: Assessment) -> Json:
    """A record's `forecast`: the rest of a run, from what was known at one checkpoint."""
    snapshot = assessment.snapshot
    settings, forecaster = snapshot.experiment.study.training, snapshot.forecaster
    found: dict[str, Any] = {
        "from_step": snapshot.checkpoint.step,
        "optimizer": ", ".join(table.name for table in settings.stages.values()),
        "steps": [],
        "loss": [],
        "loss_range": [[], []],
        "estimated_error": None,
        "error_range": None,
    }
    if forecaster.why_not:
        return found | {"assumptions": [f"There is no forecast: {forecaster.why_not}."]}
    remaining = forecaster.remaining
    loss, *loss_range = remaining.losses()
    found |= {"steps": remaining.steps, "loss": loss, "loss_range": loss_range}
    assumptions = remaining.assumptions
    if settings.windows > 1:
        return found | {"assumptions": [*assumptions, _WINDOWS]}
    if remaining.flows:
        error, low, high = assessment.forecast
    else:
        error = low = high = assessment.present.error
    if not assessment.confirmed:
        assumptions.append(_UNCONFIRMED)
    return found | {
        "estimated_error": error,
        "error_range": [low, high],
        "assumptions": assumptions,
    }


def optimizer_spectrum(snapshot: Snapshot, beside: bool) -> Spectrum:
    """The spectrum of J P Jᵀ in the last step, with those of other optimisers `beside` if asked.

    Raises `UnknownKernelError` if the optimiser's P is not known.
    """
    latest, forecaster = snapshot.latest, snapshot.forecaster
    optimizer, network, at = latest.stage.optimizer, forecaster.linearisation, forecaster.checkpoint
    size = float(optimizer.step_sizes(np.array(latest.taken - 1)))
    modes = preconditioned.optimizer_modes(network, optimizer, size, at.optimizer_state)
    matrix = preconditioned.optimizer_kernel(network, optimizer, size, modes)
    found = describe_rates(matrix, modes, network.blocks) | {
        "engine": "jacobian" if optimizer.forecast_by == "pilot" else at.objective.kernel.engine,
        "optimizer": latest.table.name,
        "label": optimizer.label,
        "step": at.step,
        "step_size": optimizer.learning_rate and size,
        "edge": optimizer.edge,
    }
    if beside:
        found["beside"] = preconditioned.compared_spectra(forecaster)
    return Spectrum(**found)
