"""Gathers the evidence about a run, and ranks its findings."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.analysis import findings
from pinntk.analysis.correction import frequency_profile
from pinntk.analysis.findings import Finding
from pinntk.analysis.forecast import Budget
from pinntk.analysis.identifiability import undetermined
from pinntk.studies.inspection import Inspection, at_start
from pinntk.studies.remedies import fourier_remedy, more_points
from pinntk.studies.setup import Setup
from pinntk.training.loop import Run

_SLOW_SHARE = 0.5


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    summary: dict[str, Any]
    findings: list[Finding]
    arrays: dict[str, np.ndarray]


def pilot_steps(steps: int) -> int:
    """A tenth of the budget, but no fewer than 200 steps."""
    return min(steps, max(200, steps // 10))


def diagnose(setup: Setup, run: Run) -> Diagnosis:
    """For a run that stopped short of the study's budget, the rest is forecast."""
    settings, problem = setup.study.training, setup.problem
    broken = run.status != "finished"
    now = at_start(setup) if broken else Inspection(setup, run.states[-1])
    if run.status == "failed":
        return Diagnosis({"success": False, "estimated_error": None}, [], {})
    pairs = zip(problem.terms, run.factors[-1], strict=True)
    weights = {term.name: float(term.weight * factor) for term, factor in pairs}
    step = run.learning_rate and run.learning_rate * settings.mean_decay
    modes = now.linearised.modes(weights)
    left = Budget(settings.optimizer, max(settings.steps - run.steps[-1], 0), step)
    error = np.nan if broken else now.estimated_error(now.linearised.solution_after(modes, left))
    failing = not error < findings.CONCERN
    trained, held_out = now.losses(problem.terms), now.losses(setup.held_out_terms)

    rows, residuals, places = now.probes
    freedom = undetermined(rows, places, setup.outputs, np.array(list(problem.box.bounds.values())))
    # The ends of an interval have no shape or frequency to show.
    spread = [name for name, at in places.items() if at.stop - at.start >= 16]
    main = max(spread or places, key=held_out.__getitem__)
    points, sides = np.asarray(rows.atoms.points)[places[main]], problem.box.high - problem.box.low
    arrays = {
        "held_out_residual": np.column_stack([points, residuals[places[main]]]),
        "residual_by_frequency": frequency_profile(points, residuals[places[main]], sides),
        "loss_by_rate": np.column_stack(
            [modes.rates, modes.components(now.linearised.residuals) ** 2]
        ),
        "estimated_error": now.correction.total.reshape(len(problem.fields), -1),
    }
    if freedom:
        arrays["undetermined"] = freedom.outputs.reshape(len(problem.fields), -1)
    trivial = findings.trivial_solution(_loss_at_zero(setup), float(run.history[0]))
    faults = [
        trivial,
        None
        if setup.own_model is not None
        else findings.rough_activation(setup.network_smoothness(), rows.order, failing),
    ]
    if failing and run.steps[-1] + broken:
        limit = min(
            modes.stability_limit, at_start(setup).linearised.modes(weights).stability_limit
        )
        faults.append(
            findings.unstable_step(
                settings.optimizer, run.learning_rate, limit, run.history, broken
            )
        )
    explained = any(faults)
    faults.append(findings.unidentifiable(freedom, list(problem.fields), sorted(problem.unknowns)))
    whole = dataclasses.replace(left, steps=settings.steps)
    if failing and settings.steps and not explained:
        faults.append(sparse := findings.undersampling(trained, held_out, more_points(setup)))
        if not sparse:
            faults += _slow_training(now, weights, whole, arrays)
    summary = {
        "success": bool(error < findings.SUCCESS and not freedom and not trivial),
        "estimated_error": error,
        "at_step": run.steps[-1],
        "forecast_steps": left.steps,
        "held_out_loss": held_out,
        "largest_term": main,
        "slowest_rate_reached": 1 / (whole.flow_time(modes.rates[0]) or np.nan),
    }
    return Diagnosis(summary, [fault for fault in faults if fault], arrays)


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
    now: Inspection, weights: dict[str, float], budget: Budget, arrays: dict[str, np.ndarray]
) -> list[Finding | None]:
    """Imbalance and spectral bias, with the one whose remedy is forecast to do better first."""
    frozen, setup = now.linearised, now.setup
    modes, balanced = frozen.modes(weights), frozen.balanced(weights)
    again = dataclasses.replace(budget, step_size=None)
    as_is, reweighted = (
        now.estimated_error(frozen.solution_after(m, again))
        for m in (modes, frozen.modes(balanced))
    )
    found = []
    if setup.study.training.weighting == "none":
        found.append(
            findings.imbalance(
                frozen.term_rates(weights), now.correction, balanced, (as_is, reweighted)
            )
        )
    loss = modes.components(frozen.residuals) ** 2
    slow_share = float(
        loss[modes.rates * budget.flow_time(modes.rates[0]) < 3].sum() / (loss.sum() or 1)
    )
    cured = any(found) and reweighted < findings.CONCERN
    if (slow_share > _SLOW_SHARE and not cured) or not any(found):
        residual, profile = arrays["held_out_residual"], arrays["residual_by_frequency"]
        worst = residual[np.abs(residual[:, -1]).argmax(), :-1]
        place = ", ".join(
            f"{n} = {x:.2g}" for n, x in zip(setup.problem.box.names, worst, strict=True)
        )
        found.append(
            findings.spectral_bias(slow_share, profile, place, *fourier_remedy(now, again, as_is))
        )
    return sorted(found, key=lambda finding: finding.numbers["forecast"] if finding else 0)
