"""Gathers the evidence about a run, and ranks its findings."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.analysis import findings
from pinntk.analysis.correction import frequency_profile
from pinntk.analysis.dynamics import Dynamics
from pinntk.analysis.findings import Finding
from pinntk.analysis.forecast import Budget
from pinntk.analysis.identifiability import undetermined
from pinntk.analysis.probes import FEWEST_ROWS
from pinntk.studies.inspection import Inspection, at_start
from pinntk.studies.remedies import fourier_remedy, more_points, rescaling, units_remedy
from pinntk.studies.setup import Setup
from pinntk.training.loop import Run

Arrays = dict[str, np.ndarray]

_SLOW_SHARE = 0.5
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
    left = dataclasses.replace(whole, steps=max(settings.steps - run.steps[-1], 0))
    error = np.nan if broken else now.estimated_error()
    if left.steps and not broken:
        error = now.forecast_error(now.linearised, modes, left)
    held_out, at_zero = now.losses(setup.held_out_terms), _loss_at_zero(setup)
    sparse = findings.undersampling(now.losses(problem.terms), held_out, more_points(setup))
    # A shock that slips between the points leaves a spike too thin for the estimate to resolve.
    missed = bool(
        sparse and not now.correction.resolved and sum(held_out.values()) > _HARDLY_BETTER * at_zero
    )
    bar = findings.SUCCESS if now.correction.resolved else findings.CONCERN
    failing = missed or not error < bar

    trivial = findings.trivial_solution(at_zero, float(run.history[0]))
    faults = [trivial]
    if setup.own_model is None:
        faults.append(
            findings.rough_activation(setup.network_smoothness(), now.rows.order, failing)
        )
    if failing and run.steps[-1] + broken:
        faults.append(_instability(now, run, weights, modes))
    explained = any(faults)
    freedom = undetermined(now.probes)
    faults.append(findings.unidentifiable(freedom, list(problem.fields), sorted(problem.unknowns)))
    main, arrays = _evidence(now, modes, held_out)
    if freedom:
        arrays["undetermined"] = freedom.outputs.reshape(len(problem.fields), -1)
    if failing and settings.steps and not explained:
        faults += _slow_training(now, weights, modes, whole, sparse, arrays)
    summary = {
        "success": bool(error < findings.SUCCESS and not (freedom or trivial or missed)),
        "estimated_error": error,
        "resolved": now.correction.resolved,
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
    spread = [name for name, at in probes.blocks.items() if at.stop - at.start >= FEWEST_ROWS]
    main = max(spread or probes.blocks, key=held_out.__getitem__)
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


def _loss_at_zero(setup: Setup) -> float:
    """NaN under an ansatz, where a zero network is no zero field."""
    problem = setup.problem
    if setup.study.ansatz and np.any(setup.solution_term.linearise()[1]):
        return np.nan
    zero = jnp.zeros(len(problem.fields))
    residuals = (np.asarray(t.residuals(lambda x: zero, problem.unknowns)) for t in problem.terms)
    return sum(
        float(t.weight) * float(np.mean(r**2))
        for t, r in zip(problem.terms, residuals, strict=True)
    )


def _slow_training(
    now: Inspection,
    weights: dict[str, float],
    modes: Dynamics,
    budget: Budget,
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
    loss = modes.components(frozen.residuals) ** 2
    slow = modes.rates * budget.flow_time(float(modes.rates[0])) < 3
    slow_share = float(loss[slow].sum() / (loss.sum() or 1))
    if starved and (slow_share <= _SLOW_SHARE or better < findings.CONCERN):
        return [starved]
    residual, profile = arrays["held_out_residual"], arrays["residual_by_frequency"]
    worst = zip(
        now.setup.problem.box.names, residual[np.abs(residual[:, -1]).argmax()], strict=False
    )
    place = ", ".join(f"{name} = {x:.2g}" for name, x in worst)
    bias = findings.spectral_bias(slow_share, profile, place, *fourier_remedy(now, again, as_is))
    return [starved, bias] if better <= bias.numbers["forecast"] else [bias, starved]
