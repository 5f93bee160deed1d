"""Whether gradient descent under the initial kernel describes the real run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.results.record import Trust
from pinntk.training.plan import Plan
from pinntk.util.precision import float_type

_MOST_DRIFT = 0.5  # of the initial kernel's norm
_MOST_GAP = 2.0  # the factor between the real and the predicted loss


def loss_gap(real: Mapping[str, Any], predicted: Mapping[str, Any]) -> float:
    """The largest factor between the real and the predicted total loss, above round-off."""
    a, b = (np.sum(list(losses.values()), axis=0) for losses in (real, predicted))
    floor = max((1e3 * float(np.finfo(float_type()).eps)) ** 2 * a[0], np.finfo(float).tiny)
    with np.errstate(invalid="ignore", over="ignore"):
        ratio = np.maximum(a, floor) / np.maximum(b, floor)
        return float(np.nan_to_num(np.maximum(ratio, floor / (floor * ratio)), nan=np.inf).max())


def trust(plan: Plan, status: str, drift: float, gap: float) -> Trust:
    """Whether the closed form for gradient descent under the initial kernel describes a run.

    `drift` is the kernel's relative change in training, and `gap` is what `loss_gap` gives.
    """
    settings, objections = plan.settings, []
    others = dict.fromkeys(s.name for s in settings.stages.values() if not s.method.is_descent)
    if not others and (settings.then or settings.warmup or settings.profile.cosine):
        objections.append("it knows one stage with an exponential schedule, unlike the forecast")
    if plan.moves:
        objections.append("it keeps the stated weights and points, which this run changed")
    if status != "finished":
        objections.append(f"the run {status}")
    if others:
        names = " and ".join(others)
        objections.append(f"it describes gradient descent, so under {names} it is only a reference")
    if not drift <= _MOST_DRIFT:
        objections.append(f"the kernel drifted by {drift:.2g} times its own size")
    if not others and status != "failed" and gap > _MOST_GAP:
        objections.append(f"real and predicted loss differ by a factor of up to {gap:.3g}")
    if objections:
        reason = f"The prediction does not apply: {'; '.join(objections)}."
    else:
        reason = (
            f"The prediction applies: the kernel drifted by at most {drift:.1%}, and the real "
            f"loss stayed within a factor of {gap:.2f} of it."
        )
    return Trust(reliable=not objections, reason=reason, loss_gap=gap, largest_drift=drift)
