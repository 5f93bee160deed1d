"""The rule that finds round-off to be what limits the model or stops its training."""

import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.forecast.flow import removed
from pinntk.util.precision import float_type

_BURIED = 0.5  # of the loss
_IN_USE = 0.4  # of the parameters, beyond which the network is rather too small
_FAR = 10.0  # sides of the domain, between a coordinate's values and 0


class Precision(Rule):
    """A model that the user runs is judged in their type, even where the job's is wider."""

    slow, hides = True, ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        own = evidence.snapshot.users_run
        kind = float_type() if own is None or own.dtype is None else own.dtype
        if evidence.assessment.round_off:
            return self._coarse(evidence, kind)
        if kind == np.float64 or evidence.snapshot.diverged:
            return None
        return self._buried(evidence, kind)

    def _coarse(self, evidence: Evidence, kind: np.dtype) -> Finding:
        """The round-off of a coordinate or of the model's values is large against the target."""
        assert evidence.assessment.round_off is not None
        name, gap = evidence.assessment.round_off
        if name is None:
            words = (
                f"In {kind.name}, round-off changes the model's values by {gap:.2g} of their size."
            )
            other = ""
        elif gap > _FAR * float(jnp.finfo(kind).eps):
            words = (
                f"In {kind.name}, {name} takes only about {1 / gap:.0f} values over the domain, "
                "since it is so far from 0."
            )
            other = f"shift {name} to start at 0"
        else:
            words = f"The round-off of {kind.name} is too near the target of {evidence.target:g}."
            other = "raise the target"
        ways = [way for way in (_wider(evidence, kind), other) if way]
        advice = ", or ".join(ways)
        remedy = Remedy(advice=f"{advice[0].upper()}{advice[1:]}.")
        return self.finding(words, remedy, gap=gap, precision=kind.name)

    def _buried(self, evidence: Evidence, kind: np.dtype) -> Finding | None:
        """The loss lies in modes that the optimiser could reach, but for round-off."""
        method, modes = evidence.snapshot.latest[1].method, evidence.snapshot.modes
        epsilon = float(jnp.finfo(kind).eps)
        # The user's own L-BFGS is not seen to stall, so it counts once it has had enough steps.
        spent = (
            evidence.standing
            and method.finds_its_steps
            and evidence.snapshot.reach * epsilon > 0.005
        )
        if not (method.has_curvature_matrix() or evidence.snapshot.status == "stalled" or spent):
            return None
        loss = modes.components(evidence.now.linearised.residuals) ** 2
        floor = epsilon * modes.rates[0]
        share = float(loss[modes.rates < floor].sum() / (loss.sum() or 1))
        if (
            share < _BURIED
            or removed(modes, 0.01 / floor) > _IN_USE * evidence.experiment.model.size
        ):
            return None
        words = (
            f"{share:.0%} of the loss lies in modes whose rates are below the round-off of "
            f"{kind.name}, so {method.label} cannot see them."
        )
        remedy = Remedy(advice=f"{_wider(evidence, kind)}.")
        return self.finding(words, remedy, share_buried=share, floor=floor, precision=kind.name)


def _wider(evidence: Evidence, kind: np.dtype) -> str:
    """How to get a wider type, if there is one."""
    if kind == np.float64:
        return ""
    return "Compute in float64" if evidence.standing else "Run it with --precision float64"
