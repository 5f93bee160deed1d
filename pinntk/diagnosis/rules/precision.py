"""The rule that finds round-off to be what limits the model or stops its training."""

import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.error.thresholds import THRESHOLDS
from pinntk.training.run import Status


class Precision(Rule):
    """Fires if round-off is near the target, or hides the loss from a second-order optimiser.

    A model that the user runs is judged in their type, even where the job's is wider.
    """

    heading = "Round-off stops the training."
    group = Group.STEPS
    explains = frozenset({"saturation", "small-step"})

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if evidence.round_off:
            return self._near_the_target(evidence, t, *evidence.round_off)
        if evidence.dtype == np.float64 or evidence.status == Status.diverged:
            return None
        return self._buried(evidence, t)

    def _near_the_target(
        self, evidence: Evidence, t: Thresholds, coordinate: str | None, gap: float
    ) -> Finding:
        name = evidence.dtype.name
        if coordinate is None:
            text = f"In {name}, round-off changes the model's values by {gap:.2g} of their size."
        elif _is_far_from_zero(evidence, t, gap):
            text = (
                f"In {name}, {coordinate} takes only about {1 / gap:.0f} values over the domain, "
                "since it is so far from 0."
            )
        else:
            text = f"The round-off of {name} is too near the target of {evidence.target:g}."
        return self.finding(text, gap=gap, precision=name)

    def _buried(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """The loss lies in modes that the optimiser could reach, but for round-off."""
        method, name = evidence.steps.method, evidence.dtype.name
        at_its_limit = method.has_curvature_matrix() or evidence.status == Status.stalled
        if not at_its_limit and evidence.in_users_loop and method.finds_its_steps:
            # The user's own L-BFGS is not seen to stall, so it counts once it has had enough steps.
            epsilon = float(jnp.finfo(evidence.dtype).eps)
            at_its_limit = evidence.equivalent_steps * epsilon > t.steps_to_round_off
        if not at_its_limit:
            return None
        modes, share, floor = evidence.below_round_off
        if share < t.most or modes > t.parameters_in_use * evidence.parameters:
            return None
        text = (
            f"{share:.0%} of the loss lies in modes whose rates are below the round-off of {name}, "
            f"so {method.label} cannot see them."
        )
        return self.finding(text, share_buried=share, floor=floor, precision=name)

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        ways = []
        if run.dtype != np.float64:
            wider = "Compute in float64" if run.in_users_loop else "Run it with --precision float64"
            ways.append(wider)
        coordinate, gap = run.round_off or (None, 0.0)
        if coordinate is not None:
            far = _is_far_from_zero(run, THRESHOLDS, gap)
            ways.append(f"shift {coordinate} to start at 0" if far else "raise the target")
        advice = ", or ".join(ways)
        return Remedy(advice=f"{advice[:1].upper()}{advice[1:]}.")


def _is_far_from_zero(evidence: Evidence, t: Thresholds, gap: float) -> bool:
    """Whether the `gap` between a coordinate's values is large because of where its domain lies."""
    return gap > t.far_coordinates * float(jnp.finfo(evidence.dtype).eps)
