"""One run of `compare`: what each kernel predicts for training at its own stable step.

The prediction is gradient flow under the frozen kernel, for as long as the step budget is worth at
a step of 1 / (largest rate). It starts from a network that gives zero, the mean of all draws, so a
kernel and any multiple of it predict the same. A nonlinear problem is linear only near the initial
network, and starts there. An optimiser whose preconditioner is built in training counts as gradient
descent here; `screening_run` forecasts it.
"""

import zlib
from typing import Any

import numpy as np

from pinntk.errors import NoKernelError
from pinntk.forecast.flow import curve_steps, flow_times, forecast
from pinntk.forecast.linearisation import Linearisation
from pinntk.jobs.record import of_comparison
from pinntk.results.record import Record
from pinntk.results.values import BAND_EDGES
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.held_out import HeldOutRows, Residuals
from pinntk.sweeps.step_cost import StageCost
from pinntk.training import loop
from pinntk.training.description import Training
from pinntk.training.optimizers.gd import GradientDescent
from pinntk.util.precision import float_type

_TIMES = 30  # in a predicted curve
_FITTED_DOWN_TO = 1e-10  # of the largest rate


def run_comparison(
    stated: Experiment, held_out: HeldOutRows, costs: list[StageCost], has_pilot: bool
) -> Record:
    """The spectra of an experiment's initial kernels, and each one's forecast on `held_out`.

    A run that `has_pilot` is ranked by its real network, so its infinite-width kernel is left out.
    """
    problem, settings, experiment = stated.problem, stated.study.training, _weighted(stated)
    # A kernel linearised about a stated solution says nothing of training from a random start.
    names = [experiment.base_name] if problem.linear else []
    if has_pilot and names == ["infinite"]:
        names = []
    if experiment.has_network:
        names.append("finite")
    kernels = experiment.kernels.existing(names)
    if not kernels:
        reasons = list(experiment.kernels.missing(names).values())
        raise NoKernelError(reasons[-1] if reasons else "a nonlinear problem needs a [network]")

    start, initial = held_out.zero, None
    if experiment.has_network:
        network = Snapshot.at_start(experiment).network
        initial = Residuals(np.concatenate(network.training_residuals), held_out.residuals(network))
        if not (problem.linear and held_out.zero.training.any()):
            start = initial
    reference = held_out.mean_squares(held_out.zero.held_out)
    if not 0 < sum(reference.values()) < np.inf:
        reference = held_out.mean_squares(start.held_out)
    built_in = experiment.has_network and experiment.own_model is None
    roughness = experiment.roughness(strict=False) if built_in else None
    found = {
        "start": "zero" if start is held_out.zero else "initial network",
        "weights": {term.name: term.weight for term in problem.terms},
        "reference": reference,
        "points": zlib.crc32(b"".join(np.asarray(t.points).tobytes() for t in problem.terms)),
        "listed_points": problem.held_out.fixed,
        "width": experiment.networks.widths if built_in else [],
        "parameter_count": experiment.model.size if experiment.has_network else None,
        "stage_costs": costs,
        "objection": f"{roughness} The loss cannot see its kinks." if roughness else None,
        "kernels": {
            name: _figures(experiment.study.training, held_out, kernel, start, initial)
            for name, kernel in kernels.items()
        },
    }
    notes = list(problem.held_out.notes)
    if not (experiment.has_network or settings.method.forecast_by == "plain"):
        label = settings.method.label
        notes.append(f"A kernel alone has no P of {label}, so gradient descent is predicted.")
    return of_comparison(experiment, stated.study, names, found, notes)


def _weighted(experiment: Experiment) -> Experiment:
    """The experiment with the factors that `training.weighting` gives its terms at the start."""
    if not (experiment.study.training.weights and experiment.has_network):
        return experiment
    factors = experiment.study.training.factors(experiment.start.objective, experiment.start.state)
    pairs = zip(experiment.problem.terms, factors, strict=True)
    return experiment.replace({f"terms.{t.name}.weight": float(t.weight * f) for t, f in pairs})


def _figures(
    settings: Training,
    held_out: HeldOutRows,
    kernel: Linearisation,
    start: Residuals,
    initial: Residuals | None,
) -> dict[str, Any]:
    """The figures of one kernel: its forecast from `start`, and that from the `initial` network."""

    def held_out_after(begin: Residuals, times: np.ndarray) -> np.ndarray:
        return begin.held_out + forecast(kernel, times, begin.training, outputs=held_out.rows).moves

    steps = loop.stops(settings.total, _TIMES)
    method = settings.method if settings.method.forecast_by == "plain" else GradientDescent
    fine = np.union1d(steps, curve_steps(0, settings.total))  # on which a schedule is integrated
    times = flow_times(method(None, settings.profile), kernel.modes, start.training, None, fine)
    times = times[np.searchsorted(fine, steps)]
    residuals, from_network = held_out_after(start, times), None
    if initial is not None:
        from_network = held_out.mean_squares(held_out_after(initial, times[-1:]))
    return rate_figures(kernel.modes, start.training) | {
        "steps": steps,
        "held_out": held_out.mean_squares(residuals),
        "held_out_from_network": from_network,
        "error": held_out.error(residuals[-1]),
    }


def rate_figures(modes: Dynamics, residuals: np.ndarray) -> dict[str, Any]:
    """The rates above round-off, how fast they fall, and how the `residuals` lie among them."""
    relative = modes.rates / (modes.rates[0] or np.nan)
    relative = relative[relative > 16 * np.finfo(float_type()).eps]
    return {
        "largest_rate": modes.rates[0],
        "relative_rates": relative,
        **decay(relative),
        **_where_the_loss_lies(modes, relative, residuals),
    }


def decay(relative_rates: np.ndarray) -> dict[str, float]:
    """Least-squares fits of the k-th rate, in logarithms, to k⁻ᵖ and to 10⁻ᶜᵏ."""
    logs = np.log10(relative_rates[relative_rates > _FITTED_DOWN_TO])
    k = np.arange(1, len(logs) + 1)
    fits = {"decay_exponent": np.log10(k), "decades_per_mode": k}
    return {key: -np.polyfit(x, logs, 1)[0] if len(k) > 1 else np.nan for key, x in fits.items()}


def _where_the_loss_lies(
    modes: Dynamics, relative: np.ndarray, residuals: np.ndarray
) -> dict[str, np.ndarray]:
    """The share of the loss in each band of `relative` rates, and in the modes after each mode.

    Both count what lies under the noise floor, or outside the known modes, as the slowest.
    """
    loss = np.sum((modes.root_weights * residuals) ** 2) or np.nan
    shares = modes.components(residuals).astype(np.float64) ** 2 / loss
    outside = max(1 - shares.sum(), 0) if len(shares) < len(residuals) else 0
    from_each_on = np.cumsum(np.append(shares, outside)[::-1])[::-1]
    numbers = np.digitize(relative, BAND_EDGES)
    bands = np.bincount(numbers, shares[: len(relative)], len(BAND_EDGES) + 1)[:-1]
    return {
        "target_by_band": np.append(bands, np.maximum(1 - bands.sum(), 0)),
        "loss_in_slower_modes": from_each_on[1 : len(relative) + 1],
    }
