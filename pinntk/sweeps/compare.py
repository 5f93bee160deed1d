"""One run of `compare`: what each kernel predicts for training at its own stable step.

The prediction is gradient flow under the frozen kernel, for as long as the step budget is worth at
a step of 1 / (largest rate). It starts from a network that gives zero, the mean of all draws, so a
kernel and any multiple of it predict the same. A nonlinear problem is linear only near the initial
network, and starts there. An optimiser whose P needs a pilot counts as gradient descent here; see
`piloting`.
"""

import zlib
from typing import Any

import numpy as np

from pinntk.errors import NoKernelError
from pinntk.forecast.flow import flow_times, grid
from pinntk.jobs.record import of_kernels
from pinntk.results.record import Record
from pinntk.results.values import BAND_EDGES
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import examine
from pinntk.sweeps.judging import Frozen, Judge, State
from pinntk.training import loop
from pinntk.training.description import Training
from pinntk.training.optimizers.gd import GradientDescent
from pinntk.util.precision import float_type

_TIMES = 30
_FITTED_DOWN_TO = 1e-10  # of the largest rate


def forecast(stated: Experiment, shared: dict[str, Any]) -> tuple[Record, Judge]:
    """A `spectrum` result with a `forecast`. `shared` holds the work of the same base kernel."""
    problem, experiment = stated.problem, _weighted(stated)
    shared = shared if experiment is stated else {}
    # A kernel linearised about a stated solution says nothing of training from a random start.
    base, finite = [experiment.base_name] * problem.linear, ["finite"] * experiment.has_network
    if "judge" not in shared:
        shared["judge"] = Judge(experiment)
        shared["kernels"] = shared["judge"].frozen(examine(experiment, base))
    judge, record = shared["judge"], of_kernels(experiment, "spectrum", base + finite)
    if not (kernels := shared["kernels"] | judge.frozen(examine(experiment, finite))):
        raise NoKernelError(["a nonlinear problem needs a [network]", *record.missing.values()][-1])

    zero, initial = judge.zero, judge.initial(experiment) if experiment.has_network else None
    start = zero if initial is None or (problem.linear and zero.trained.any()) else initial
    reference = judge.mean_squares(zero.judged)
    if not 0 < sum(reference.values()) < np.inf:
        reference = judge.mean_squares(start.judged)
    built_in = experiment.has_network and experiment.own_model is None
    fault = built_in and experiment.roughness(strict=False)
    found = {
        "start": "zero" if start is zero else "initial network",
        "weights": {term.name: term.weight for term in problem.terms},
        "reference": reference,
        "points": zlib.crc32(b"".join(np.asarray(t.points).tobytes() for t in problem.terms)),
        "listed_points": problem.held_out.tied,
        "width": experiment.networks.width if built_in else None,
        "objection": f"{fault} The loss cannot see its kinks." if fault else None,
        "kernels": {
            name: _predicted(experiment.study.training, judge, kernel, start, initial)
            for name, kernel in kernels.items()
        },
    }
    notes = problem.held_out.notes
    if not (experiment.has_network or experiment.study.training.method.forecast_by == "plain"):
        label = experiment.study.training.method.label
        notes.append(f"A kernel alone has no P of {label}, so gradient descent is predicted.")
    return record.adding(notes=notes, study=stated.study.model_dump(), forecast=found), judge


def _weighted(experiment: Experiment) -> Experiment:
    """`experiment` with the factors that `training.weighting` gives the terms at the start."""
    if not (experiment.study.training.weights and experiment.has_network):
        return experiment
    factors = experiment.study.training.factors(experiment.start.objective, experiment.start.state)
    pairs = zip(experiment.problem.terms, factors, strict=True)
    return experiment.replace({f"terms.{t.name}.weight": float(t.weight * f) for t, f in pairs})


def _predicted(
    settings: Training, judge: Judge, kernel: Frozen, start: State, initial: State | None
) -> dict[str, Any]:
    modes, steps = kernel.modes, loop.stops(settings.total, _TIMES)
    method = settings.method if settings.method.forecast_by == "plain" else GradientDescent
    fine = np.union1d(steps, grid(0, settings.total))
    times = flow_times(method(None, settings.profile), modes, start.trained, None, fine)
    times = times[np.searchsorted(fine, steps)]
    judged, from_network = kernel.judged_after(start, times), None
    if initial is not None:
        from_network = judge.mean_squares(kernel.judged_after(initial, times[-1:]))
    return of_rates(modes, start.trained) | {
        "steps": steps,
        "held_out": judge.mean_squares(judged),
        "held_out_from_network": from_network,
        "error": judge.error(judged[-1]),
    }


def of_rates(modes: Dynamics, residuals: np.ndarray) -> dict[str, Any]:
    relative = modes.rates / (modes.rates[0] or np.nan)
    relative = relative[relative > 16 * np.finfo(float_type()).eps]
    return {
        "largest_rate": modes.rates[0],
        "relative_rates": relative,
        **decay(relative),
        "target_by_band": _target_by_band(modes, relative, residuals),
    }


def decay(relative_rates: np.ndarray) -> dict[str, float]:
    """Least-squares fits of the k-th rate, in logarithms, to k⁻ᵖ and to 10⁻ᶜᵏ."""
    logs = np.log10(relative_rates[relative_rates > _FITTED_DOWN_TO])
    k = np.arange(1, len(logs) + 1)
    fits = {"decay_exponent": np.log10(k), "decades_per_mode": k}
    return {key: -np.polyfit(x, logs, 1)[0] if len(k) > 1 else np.nan for key, x in fits.items()}


def _target_by_band(modes: Dynamics, relative: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The last band also has what lies under the noise floor, or outside the known modes."""
    loss = np.sum((modes.root_weights * residuals) ** 2) or np.nan
    shares = modes.components(residuals)[: len(relative)] ** 2 / loss
    bands = np.bincount(np.digitize(relative, BAND_EDGES), shares, len(BAND_EDGES) + 1)[:-1]
    return np.append(bands, np.maximum(1 - bands.sum(), 0))
