"""Whether the frozen-kernel prediction describes the real run, and the plain faults."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.kernels.base import Smoothness

MOST_DRIFT = 0.5
MOST_GAP = 2.0


def loss_gap(real: Mapping[str, Any], predicted: Mapping[str, Any], epsilon: float) -> float:
    """The largest factor between the real and the predicted total loss, above round-off."""
    a, b = (np.sum(list(losses.values()), axis=0) for losses in (real, predicted))
    floor = max((1e3 * epsilon) ** 2 * a[0], np.finfo(float).tiny)
    with np.errstate(invalid="ignore", over="ignore"):
        ratio = np.maximum(a, floor) / np.maximum(b, floor)
        return float(np.nan_to_num(np.maximum(ratio, floor / (floor * ratio)), nan=np.inf).max())


def trust(optimizer: str, status: str, drift: float, gap: float) -> dict[str, Any]:
    doubts = []
    if status != "finished":
        doubts.append(f"the run {status}")
    if optimizer != "gd":
        doubts.append(f"it describes gradient descent, so under {optimizer} it is only a reference")
    if not drift <= MOST_DRIFT:
        doubts.append(f"the kernel drifted by {drift:.2g} times its own size")
    if optimizer == "gd" and gap > MOST_GAP:
        doubts.append(f"real and predicted loss differ by a factor of up to {gap:.3g}")
    reason = (
        f"The prediction does not apply: {'; '.join(doubts)}."
        if doubts
        else f"The prediction applies: the kernel drifted by at most {drift:.1%}, and the real "
        f"loss stayed within a factor of {gap:.2f} of it."
    )
    return {"reliable": not doubts, "reason": reason, "loss_gap": gap, "largest_drift": drift}


def rough_activation(smoothness: Smoothness, order: int) -> list[dict[str, Any]]:
    if order <= smoothness.order:
        return []
    evidence = (
        f"The operators have order {order}, and {smoothness.name} is only {smoothness.describe()}."
    )
    return [
        {
            "kind": "rough-activation",
            "evidence": evidence,
            "remedy": "--set network.activation=tanh",
        }
    ]


def unstable_step(learning_rate: float, limit: float) -> list[dict[str, Any]]:
    if learning_rate < limit:
        return []
    evidence = f"The step {learning_rate:.3g} is beyond the initial kernel's limit of {limit:.3g}."
    return [
        {
            "kind": "unstable-step",
            "evidence": evidence,
            "remedy": "--set training.learning_rate=auto",
        }
    ]
