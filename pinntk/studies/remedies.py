"""Chooses the values in remedies, and tries remedies out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinntk import limits
from pinntk.analysis.findings import CONCERN, Finding
from pinntk.analysis.forecast import Budget
from pinntk.analysis.routes import DENSE_ROWS
from pinntk.progress import track
from pinntk.studies import running
from pinntk.studies.inspection import Inspection, at_start, solution_error
from pinntk.studies.loading import load_study
from pinntk.studies.setup import Setup
from pinntk.training.loop import Run

_CYCLES = (0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)  # Fourier scales tried, across the domain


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
    if budget.optimizer != "gauss-newton" and len(now.rows) <= DENSE_ROWS:
        newton = now.forecast_error(frozen, frozen.modes(stated), Budget("gauss-newton", 1))
    if best < max(CONCERN, min(as_is, newton)):
        return next(c for c in candidates if c[1] <= max(1.5 * best, 0.02))
    if newton == np.inf:
        return {"training.steps": 4 * budget.steps}, as_is
    return {"training.optimizer": "gauss-newton", "training.steps": min(budget.steps, 500)}, newton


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
    trials = {finding.kind: finding.overrides for finding in found if finding.overrides}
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
