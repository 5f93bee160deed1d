"""The rule that finds a learning rate that is too large."""

import numpy as np

from pinntk.diagnosis.remedies import descent_step
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS
from pinntk.training.optimizers.adam import Adam
from pinntk.training.run import Status

_USUAL: float = Adam.automatic_step


class UnstableStep(Rule):
    """Fires if a run diverges, descent exceeds its stability limit, or Adam loses its progress."""

    heading = "The steps are too large."
    group = Group.STEPS
    explains = frozenset({"small-step"})
    needs_failure = False

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        steps, rate = evidence.steps, evidence.steps.learning_rate
        # Short runs have checked an automatic step. At the edge of stability it still descends.
        suspect = rate and steps.is_stated and evidence.step and evidence.failing
        if not (suspect or evidence.status == Status.diverged):
            return None
        text = _without_a_rate(evidence) if rate is None else _with_a_rate(evidence, t, rate)
        if text is None:
            return None
        return self.finding(
            text,
            learning_rate=rate,
            stability_limit=evidence.stability_limit,
            share_of_rising_steps=_rising_share(evidence),
        )

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        place, rate = run.snapshot.latest.place, run.steps.learning_rate
        key = f"{place}.learning_rate"
        if run.steps.method.finds_its_steps:
            return Remedy({f"{place}.optimizer": "adam", key: _USUAL})
        if rate is None:  # in the user's own loop
            return Remedy({key: float(f"{run.stability_limit / 4:.1g}")})
        if _is_unstable_descent(run, THRESHOLDS, rate):
            limit = min(run.stability_limit, rate)
            return Remedy({key: descent_step(run, run.experiment, place, limit)})
        if run.status != Status.diverged and rate <= _USUAL:
            return Remedy({f"{place}.schedule": "cosine"})  # a smaller rate would be too small
        return Remedy({key: min(float(f"{rate / 10:.2g}"), _USUAL)})


def _without_a_rate(evidence: Evidence) -> str:
    text = f"The run diverged under {evidence.steps.method.label}"
    if evidence.steps.method.finds_its_steps:
        return f"{text}, which chooses its own steps."
    limit = evidence.stability_limit
    return f"{text}. At the start, steps of gradient descent were stable up to {limit:.3g}."


def _with_a_rate(evidence: Evidence, t: Thresholds, rate: float) -> str | None:
    (observed, losses), diverged = evidence.history, evidence.status == Status.diverged
    unit = "steps" if len(observed) > observed[-1] else "intervals between calls"
    outcome = f"the loss rises in {_rising_share(evidence):.0%} of the last {unit}"
    if diverged:
        outcome = "the run diverged"
    if _is_unstable_descent(evidence, t, rate):
        limit = evidence.stability_limit
        relation = "beyond" if rate > limit else "within, but the kernel grew past,"
        return f"The step {rate:.3g} is {relation} the stability limit {limit:.3g}, and {outcome}."
    if diverged:
        return f"At a step of {rate:.3g} {outcome}."
    if _has_lost_its_progress(evidence, t):
        return (
            f"At a step of {rate:.3g} {outcome}. It went from {losses[0]:.2g} up to "
            f"{losses.max():.2g}, and ends at {losses[-1]:.2g} after a low of {losses.min():.2g}."
        )
    return None


def _is_unstable_descent(evidence: Evidence, t: Thresholds, rate: float) -> bool:
    steps, losses = evidence.steps, evidence.history.losses
    if not (steps.method.is_descent and steps.is_stated):
        return False
    if evidence.status == Status.diverged:
        return True
    rises = _rising_share(evidence) > t.rising_steps or losses.max() > losses[0]
    return bool(rises and not steps.is_noisy and rate > evidence.stability_limit)


def _has_lost_its_progress(evidence: Evidence, t: Thresholds) -> bool:
    steps, losses = evidence.steps, evidence.history.losses
    if steps.is_noisy or steps.adapts_weights or not steps.keeps_its_loss:
        return False  # the stated loss is not the one that is minimised, and may well rise
    lowest = max(losses.min(), t.tiny_loss * losses[0])
    return bool(np.median(_late_losses(evidence)) > t.progress_lost * lowest)


def _late_losses(evidence: Evidence) -> np.ndarray:
    """The losses of the steps by which the run should have settled."""
    observed, losses = evidence.history
    return losses[observed >= int((observed[-1] + 1) * THRESHOLDS.late_steps)]


def _rising_share(evidence: Evidence) -> float:
    late = _late_losses(evidence)
    return float(np.mean(np.diff(late) > 0)) if len(late) > 1 else 0.0
