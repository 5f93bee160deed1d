"""Gathers the evidence about a run, and ranks its findings."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis import findings
from pinntk.diagnosis.findings import CONCERN, Finding
from pinntk.diagnosis.inspection import Inspection, at_start
from pinntk.diagnosis.remedies import fourier_remedy, more_points, rescaling, units_remedy
from pinntk.estimates.correction import frequency_profile
from pinntk.estimates.identifiability import undetermined
from pinntk.estimates.probes import FEWEST_ROWS
from pinntk.estimates.structure import is_piecewise_linear
from pinntk.forecasts.frozen import Budget
from pinntk.problems.terms import LossTerm
from pinntk.spectra.dynamics import Dynamics
from pinntk.studies.setup import Setup
from pinntk.training.loop import Run

Arrays = dict[str, np.ndarray]

_SLOW_SHARE = 0.5
_FEW_SLOW = 0.05
_HARDLY_BETTER = 0.1  # of the zero function's loss


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    summary: dict[str, Any]
    findings: list[Finding]
    arrays: Arrays


def pilot_steps(steps: int) -> int:
    """A tenth of the budget, but no fewer than 200 steps."""
    return min(steps, max(200, steps // 10))


def diagnose(setup: Setup, run: Run) -> Diagnosis:
    """For a run that stopped short of the study's budget, the rest is forecast."""
    if run.status == "failed":
        return Diagnosis({"success": False, "estimated_error": None}, [], {})
    settings, problem = setup.study.training, setup.problem
    broken = run.status != "finished"
    now = at_start(setup) if broken else Inspection(setup, run.states[-1])
    pairs = zip(problem.terms, run.factors[-1], strict=True)
    weights = {term.name: float(term.weight * factor) for term, factor in pairs}
    modes = now.linearised.modes(weights)
    step = run.learning_rate and run.learning_rate * settings.mean_decay
    whole = Budget(settings.optimizer, settings.steps, step)
    done = min(run.steps[-1], settings.steps)
    late = run.learning_rate and run.learning_rate * settings.mean_decay_from(done)
    left = Budget(settings.optimizer, settings.steps - done, late)
    error = np.nan if broken else now.estimated_error()
    if left.steps and not broken:
        error = now.forecast_error(now.linearised, modes, left)
    held_out = now.losses(setup.held_out_terms)
    at_zero = _loss_at(setup, np.zeros(len(problem.fields)))
    sparse = findings.undersampling(now.losses(problem.terms), held_out, more_points(setup))
    # A shock that slips between the points leaves a spike too thin for the estimate to resolve.
    missed = bool(
        sparse
        and not now.correction.confirmed
        and sum(held_out.values()) > _HARDLY_BETTER * at_zero
    )
    bar = findings.SUCCESS if now.correction.confirmed else CONCERN
    failing = missed or not error < bar

    trivial = findings.trivial_solution(at_zero, float(run.history[0])) or _settled(now, run)
    faults = [trivial]
    if setup.own_model is None:
        faults.append(
            findings.rough_activation(setup.network_smoothness(), now.rows.order, failing)
        )
    elif failing and now.rows.order > 1 and is_piecewise_linear(setup.model, now.probes.bounds):
        faults.append(findings.no_curvature(now.rows.order))
    if failing and run.steps[-1] + broken:
        faults.append(_instability(now, run, weights, modes))
    explained = any(faults)
    freedom = undetermined(now.probes)
    faults.append(findings.unidentifiable(freedom, list(problem.fields), sorted(problem.unknowns)))
    main, arrays = _evidence(now, modes, held_out)
    if freedom:
        arrays["undetermined"] = freedom.outputs.reshape(len(problem.fields), -1)
    if failing and settings.steps and not explained:
        time_left = left.flow_time(modes.rates[0])
        faults += _slow_training(now, weights, modes, whole, time_left, sparse, arrays)
    summary = {
        "success": bool(error < findings.SUCCESS and not (freedom or trivial or missed)),
        "estimated_error": error,
        "resolved": now.correction.confirmed,
        "at_step": run.steps[-1],
        "forecast_steps": left.steps,
        "rows": len(now.matrix),
        "held_out_loss": held_out,
        "largest_term": main,
        "slowest_rate_reached": 1 / (whole.flow_time(modes.rates[0]) or np.nan),
    }
    return Diagnosis(summary, [fault for fault in faults if fault], arrays)


def _instability(
    now: Inspection, run: Run, weights: dict[str, float], modes: Dynamics
) -> Finding | None:
    first = at_start(now.setup).linearised
    limit = min(modes.stability_limit, first.modes(weights).stability_limit)
    before, after = first.term_rates(weights), now.linearised.term_rates(weights)
    shrunk = max(before[name] / max(after[name], 1e-100) for name in before)
    return findings.unstable_step(now.setup.study.training, run, limit, shrunk)


def _evidence(now: Inspection, modes: Dynamics, held_out: dict[str, float]) -> tuple[str, Arrays]:
    """The term whose residual is shown, and the arrays of the findings' pictures."""
    probes = now.probes
    spread = [term.name for term in now.setup.held_out_terms if len(term) >= FEWEST_ROWS]
    main = max(spread or held_out, key=held_out.__getitem__)
    at = probes.blocks[main]
    points, residuals = np.asarray(probes.rows.atoms.points)[at], probes.residuals[at]
    # A system has a row for each equation at a point, and the largest of them is shown.
    order = np.argsort(-np.abs(residuals), kind="stable")
    shown = order[np.unique(points[order], axis=0, return_index=True)[1]]
    points, residuals = points[shown], residuals[shown]
    loss = modes.components(now.linearised.residuals) ** 2
    return main, {
        "held_out_residual": np.column_stack([points, residuals]),
        "residual_by_frequency": frequency_profile(points, residuals, np.ptp(probes.bounds, 1)),
        "loss_by_rate": np.column_stack([modes.rates, loss]),
        "estimated_error": now.correction.total.reshape(len(now.setup.problem.fields), -1),
    }


def _settled(now: Inspection, run: Run) -> Finding | None:
    """A nonlinear equation has constant solutions other than zero, which attract training too."""
    fields = now.solution.reshape(len(now.setup.problem.fields), -1)
    means = fields.mean(axis=1)
    if now.setup.problem.linear or not fields.std(axis=1).max() < 0.02 * np.abs(means).max():
        return None
    return findings.constant_solution(means, _loss_at(now.setup, means), float(run.history[0]))


def _loss_at(setup: Setup, constants: np.ndarray) -> float:
    """Of constant fields. NaN under an ansatz, unless a zero network gives the zero field."""
    if setup.study.ansatz and (constants.any() or np.any(setup.solution_term.linearise()[1])):
        return np.nan
    return float(_constant_loss(setup.problem.terms, setup.problem.unknowns, constants))


@jax.jit
def _constant_loss(terms: list[LossTerm], unknowns: Any, constants: jax.Array) -> jax.Array:
    losses = [t.weight * jnp.mean(t.residuals(lambda x: constants, unknowns) ** 2) for t in terms]
    return jnp.stack(losses).sum()


def _slow_training(
    now: Inspection,
    weights: dict[str, float],
    modes: Dynamics,
    budget: Budget,
    time_left: float,
    sparse: Finding | None,
    arrays: Arrays,
) -> list[Finding | None]:
    """Imbalance, and `sparse` or else spectral bias, with the likelier cause first."""
    frozen, again = now.linearised, dataclasses.replace(budget, step_size=None)
    rates, balanced = frozen.term_rates(weights), frozen.balanced(weights)
    # In bad units nothing else can be judged, so they are mended first.
    if rescaled := rescaling(now):
        return [findings.bad_units(rates, *units_remedy(now, rescaled, again)), sparse]
    as_is, better = (now.forecast_error(frozen, m, again) for m in (modes, frozen.modes(balanced)))
    starved = None
    if now.setup.study.training.weighting == "none":
        starved = findings.imbalance(rates, now.correction, balanced, (as_is, better))
    if sparse:
        mainly = starved and starved.numbers["error_share"] >= 0.5
        return [starved, sparse] if mainly else [sparse]
    # What a pilot has still to remove is no cause of the failure that is forecast.
    loss = modes.components(modes.residuals(frozen.residuals, time_left)[0]) ** 2
    slow = modes.rates * budget.flow_time(float(modes.rates[0])) < 3
    slow_share = float(loss[slow].sum() / (loss.sum() or 1))
    if slow_share < _FEW_SLOW or (starved and (slow_share <= _SLOW_SHARE or better < CONCERN)):
        return [starved]
    residual, profile = arrays["held_out_residual"], arrays["residual_by_frequency"]
    worst = zip(
        now.setup.problem.box.names, residual[np.abs(residual[:, -1]).argmax()], strict=False
    )
    place = ", ".join(f"{name} = {x:.2g}" for name, x in worst)
    bias = findings.spectral_bias(slow_share, profile, place, *fourier_remedy(now, again, as_is))
    return [starved, bias] if better <= bias.numbers["forecast"] else [bias, starved]
