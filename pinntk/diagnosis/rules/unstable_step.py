"""The steps are too large."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, descent_step
from pinntk.training.description import StageTable
from pinntk.training.optimizers.adam import Adam


class UnstableStep(Rule):
    hides = ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        place, settings, stage, _ = evidence.snapshot.latest
        rate, key, plan = (
            stage.optimizer.learning_rate,
            f"{place}.learning_rate",
            evidence.experiment.plan,
        )
        history, steps = evidence.snapshot.history.losses, evidence.snapshot.history.steps
        diverged, descent, weights = (
            evidence.snapshot.diverged,
            settings.method.is_descent,
            evidence.snapshot.weights,
        )
        # The automatic step was checked by a pilot; at the edge of stability it still descends.
        sought = settings.stated_rate is None
        if not (
            diverged
            or (rate and evidence.failing and evidence.snapshot.checkpoint.step and not sought)
        ):
            return None
        first = evidence.snapshot.first.linearised
        limit = min(evidence.snapshot.modes.stability_limit, first.modes(weights).stability_limit)
        late = history[steps >= (steps[-1] + 1) * 3 // 4]
        rises = float(np.mean(np.diff(late) > 0)) if len(late) > 1 else 0.0
        numbers = {"learning_rate": rate, "stability_limit": limit, "share_of_rising_steps": rises}
        if rate is None:
            words, remedy = _without_rate(place, settings, limit)
            return self.finding(words, remedy, **numbers)
        often = "steps" if len(steps) > steps[-1] else "intervals between calls"
        outcome = f"the loss rises in {rises:.0%} of the last {often}"
        outcome = "the run diverged" if diverged else outcome
        rising = not plan.is_noisy and (rises > 0.1 or history.max() > history[0])
        beyond = diverged or (rate > limit and rising)
        if descent and not sought and beyond:
            relation = "beyond" if rate > limit else "within, but the kernel grew past,"
            words = (
                f"The step {rate:.3g} is {relation} the stability limit {limit:.3g}, and {outcome}."
            )
            stable = descent_step(evidence, place, min(limit, rate))
            return self.finding(words, Remedy({key: stable}), **numbers)
        smaller = Remedy({key: min(float(f"{rate / 10:.2g}"), 1e-3)})
        words = f"At a step of {rate:.3g} {outcome}."
        if diverged:
            return self.finding(words, smaller, **numbers)
        # Adam always bounces once the loss is tiny, which does no harm.
        lost = np.median(late) / max(history.min(), 1e-4 * history[0])
        thrown = lost > 10 or (rate > 1e-3 and history.max() > 1e3 * history[0] and rises > 0.1)
        words += f" It went from {history[0]:.2g} up to {history.max():.2g}, and ends at "
        words += f"{history[-1]:.2g} after a low of {history.min():.2g}."
        # Under a weighting the stated loss is not the one that is minimised, and may well rise.
        judged = not (
            plan.is_noisy or "weights" in stage.controls or plan.settings.then or settings.adaptive
        )
        if rate <= 1e-3:  # a smaller one throughout would be too small
            smaller = Remedy({f"{place}.schedule": "cosine"})
        return self.finding(words, smaller, **numbers) if thrown and judged else None


def _without_rate(place: str, settings: StageTable, limit: float) -> tuple[str, Remedy]:
    words = f"The run diverged under {settings.method.label}"
    if settings.method.finds_its_steps:
        adam = {f"{place}.optimizer": "adam", f"{place}.learning_rate": Adam.automatic_step}
        return f"{words}, which chooses its own steps.", Remedy(adam)
    # In the user's own loop, whose step the study does not state.
    stable = Remedy({f"{place}.learning_rate": float(f"{limit / 4:.1g}")})
    return (
        f"{words}. At the start, steps of gradient descent were stable up to {limit:.3g}.",
        stable,
    )
