"""Chooses the values in remedies, and tries remedies out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinntk import limits
from pinntk.diagnosis.findings import CONCERN, Finding
from pinntk.diagnosis.inspection import Inspection, at_start, solution_error
from pinntk.forecasts.frozen import Budget
from pinntk.progress import track
from pinntk.spectra.routes import DENSE_ROWS
from pinntk.studies import running
from pinntk.studies.loading import load_study
from pinntk.studies.setup import Setup
from pinntk.training.loop import Run

_CYCLES = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)  # Fourier scales tried, across the domain
_NEWTON = Budget("gauss-newton", 1)
_FAR = 30.0  # a factor from 1
_MODERATE = 10.0  # a rate whose gradients are well above Adam's epsilon


def changed(setup: Setup, overrides: Mapping[str, Any]) -> Setup:
    return dataclasses.replace(setup, study=load_study(setup.study, overrides))


def more_points(setup: Setup) -> dict[str, int]:
    """For each sampled term, a larger count that any sampling accepts."""
    counts = {}
    for name, term in setup.study.terms.items():
        if isinstance(term.points, int | dict):
            count = (
                term.points if isinstance(term.points, int) else np.prod(list(term.points.values()))
            )
            counts[name] = int(min(max(2 ** np.ceil(np.log2(4 * count)), 64), limits.POINTS))
    return counts


def rescaling(now: Inspection) -> dict[str, Any]:
    """Overrides that bring inputs and outputs to a size near 1, where they are far from it."""
    setup, study, box = now.setup, now.setup.study, now.setup.problem.box
    overrides: dict[str, Any] = {}
    if setup.problem.linear and now.correction.confirmed and not study.ansatz:
        error = now.correction.total.reshape(len(study.fields), -1)
        best = now.solution.reshape(error.shape) - error
        sizes, doubts = (np.sqrt(np.mean(part**2, axis=1)) for part in (best, error))
        for field, size, doubt in zip(study.fields, sizes, doubts, strict=True):
            known = size > doubt * max(30 * now.correction.leftover, 1e-10)
            if known and not 1 / _FAR < size < _FAR:
                overrides[f"ansatz.{field}"] = f"{size:.1g}*net"
    far = max(np.abs([box.low, box.high]).max(), 1 / (box.high - box.low).min()) > _FAR / 3
    # Fourier scales are in cycles per unit of input, and would change their meaning.
    free = not (study.network.scale_inputs or study.network.fourier_scales)
    if (far or overrides) and free and setup.own_model is None:
        overrides["network.scale_inputs"] = True
    return overrides


def units_remedy(
    now: Inspection, rescaled: dict[str, Any], budget: Budget
) -> tuple[dict[str, Any], float]:
    """`rescaled`, with weights that give every term one moderate rate, and the forecast error."""
    frozen = at_start(changed(now.setup, rescaled)).linearised
    rates = frozen.term_rates(dict.fromkeys(frozen.blocks, 1.0))
    weights = {
        name: float(f"{_MODERATE / (rate or _MODERATE):.2g}") for name, rate in rates.items()
    }
    overrides = rescaled | {f"terms.{name}.weight": weight for name, weight in weights.items()}
    if budget.optimizer == "gd" and now.setup.study.training.learning_rate != "auto":
        overrides["training.learning_rate"] = "auto"
    modes = frozen.modes(weights)
    error = now.forecast_error(frozen, modes, budget)
    if error > CONCERN and _suits_newton(now, budget):
        newton = now.forecast_error(frozen, modes, _NEWTON)
        if newton < CONCERN:
            return overrides | _newton(budget), newton
    return overrides, error


def _suits_newton(now: Inspection, budget: Budget) -> bool:
    return budget.optimizer != "gauss-newton" and len(now.rows) <= DENSE_ROWS


def _newton(budget: Budget) -> dict[str, Any]:
    return {"training.optimizer": "gauss-newton", "training.steps": min(budget.steps, 500)}


def fourier_remedy(now: Inspection, budget: Budget, as_is: float) -> tuple[dict[str, Any], float]:
    """Overrides against spectral bias, and their forecast error.

    Each Fourier scale's kernel forecasts its own error, with its terms balanced. The smallest scale
    that comes near the best is taken, since larger ones fit noise between the points. If none is
    good enough, and Gauss–Newton or `as_is` does better, the remedy is Gauss–Newton.
    """
    setup, candidates = now.setup, []
    box, stated = setup.problem.box, {t.name: float(t.weight) for t in setup.problem.terms}
    side = (
        2.0
        if setup.study.network.scale_inputs
        else float(np.exp(np.log(box.high - box.low).mean()))
    )
    for cycles in track(_CYCLES if setup.own_model is None else (), "Fourier scales"):
        overrides: dict[str, Any] = {"network.fourier_scales": [float(f"{cycles / side:.2g}")]}
        frozen = at_start(changed(setup, overrides)).linearised
        weights = frozen.balanced(stated)
        error = now.forecast_error(frozen, frozen.modes(weights), budget)
        if setup.study.training.weighting == "none":
            overrides |= {f"terms.{n}.weight": w for n, w in weights.items() if w > 3 * stated[n]}
        candidates.append((overrides, error))
    best = min((error for _, error in candidates), default=np.inf)
    frozen, newton = now.linearised, np.inf
    if _suits_newton(now, budget):
        newton = now.forecast_error(frozen, frozen.modes(stated), _NEWTON)
    if best < max(CONCERN, min(as_is, newton)):
        return next(c for c in candidates if c[1] <= max(1.5 * best, 0.02))
    if newton == np.inf:
        return {"training.steps": 4 * budget.steps}, as_is
    return _newton(budget), newton


def outcome(setup: Setup, run: Run | None = None) -> dict[str, Any]:
    """How a study's full training ends. `error` needs an exact solution."""
    run = run or running.train(setup, sorted({0, setup.study.training.steps}))
    if run.status != "finished":
        return {"status": run.status, "estimated_error": None, "error": None}
    end, exact = Inspection(setup, run.states[-1]), setup.problem.exact(setup.test_points)
    error = None if exact is None else solution_error(end.solution, exact.ravel())["relative_l2"]
    return {"status": run.status, "estimated_error": end.estimated_error(), "error": error}


def try_remedies(
    setup: Setup, found: Sequence[Finding], full_run: Run | None
) -> list[dict[str, Any]]:
    """The original, each remedy, and all together; none gets more steps than the original."""
    trials = {finding.kind: finding.overrides for finding in found}
    # More steps alone cannot be tried at an equal budget.
    trials = {kind: given for kind, given in trials.items() if set(given) - {"training.steps"}}
    if len(trials) > 1:
        trials["combined"] = {
            k: v for overrides in reversed(trials.values()) for k, v in overrides.items()
        }
    original = outcome(setup, full_run)
    results = [{"remedy": "none", "overrides": {}, **original, "helped": None}]
    for name, overrides in track(list(trials.items()), "Remedies"):
        steps = setup.study.training.steps
        overrides = overrides | {
            "training.steps": min(steps, overrides.get("training.steps", steps))
        }
        tried = outcome(changed(setup, overrides))
        results.append(
            {
                "remedy": name,
                "overrides": overrides,
                **tried,
                "helped": _badness(tried) < _badness(original),
            }
        )
    return results


def _badness(result: Mapping[str, Any]) -> float:
    known = (result[key] for key in ("error", "estimated_error"))
    return next((value for value in known if value is not None and np.isfinite(value)), np.inf)
