"""The size against which each field's error is taken.

That is the size of the field's own solution. A field whose solution is zero, as the cross-flow in a
pipe is, has the size that the rest of its equations give it.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.norm import ErrorNorm
from pinntk.error.thresholds import THRESHOLDS
from pinntk.error.units import Balance

_ROUND_OFF = 1e-6  # of a field's unit


@dataclasses.dataclass(frozen=True)
class Scale:
    """Sizes of the fields, each as a norm over the points where that field counts.

    `own` is the size of the estimated solution. A field that is `zero` is judged against its
    `implied` size instead, which is 0 if its equations give it none. One that is `unresolved` may
    be zero or only small. `upper` is the most that a field's size for judging could be.
    """

    own: Float[np.ndarray, " fields"]
    implied: Float[np.ndarray, " fields"]
    zero: Bool[np.ndarray, " fields"]
    unresolved: Bool[np.ndarray, " fields"]
    upper: Float[np.ndarray, " fields"]

    @property
    def sizes(self) -> Float[np.ndarray, " fields"]:
        """The size that each field's error is divided by."""
        return np.where(self.zero, self.implied, self.own)

    def size_of(self, fields: Bool[np.ndarray, " fields"]) -> float:
        """The size of the fields of a mask in one norm. Zero fields add to it only if all are."""
        counted = fields if self.zero[fields].all() else fields & ~self.zero
        return float(np.linalg.norm(self.sizes[counted]))


def scale_of(
    solution: Float[np.ndarray, "fields points"],
    estimate: ErrorEstimate,
    norm: ErrorNorm,
    balance: Callable[[np.ndarray], Balance],
) -> Scale:
    """The scale for an estimated `solution`, which is as uncertain as `estimate`.

    `balance` gives the parts of the equations about a state in which the fields of a mask are zero.
    """
    count = len(solution)
    roots = np.sqrt(np.maximum(norm.counts.sum(axis=1), 1))
    visible = norm.visible(solution)
    sizes = norm.sizes(visible)
    margins = (estimate.sizes(count) if estimate.margins is None else estimate.margins) / roots
    faint = sizes <= np.maximum(THRESHOLDS.zero_margins * margins, _ROUND_OFF * norm.units)
    faint &= norm.counts.any(axis=1)
    if count == 1 or not faint.any() or not solution.any():
        nothing = np.zeros(count, bool)
        return Scale(roots * sizes, np.zeros(count), nothing, nothing, roots * sizes)

    parts = balance(faint)
    may_be_zero = faint & ~parts.driven(norm.units)
    means = (visible * norm.counts).sum(axis=1, keepdims=True) / roots[:, None] ** 2
    variations = norm.sizes(visible - means)
    # A uniform field has no variation to compare with, so its size stands in.
    variations = np.where(variations > np.maximum(margins, _ROUND_OFF * sizes), variations, sizes)
    implied = _implied_sizes(parts, may_be_zero, sizes, variations)
    zero = may_be_zero & estimate.confirmed
    zero &= (implied == 0) | (sizes + margins <= THRESHOLDS.zero_share * implied)
    unresolved = may_be_zero & ~zero
    upper = np.where(may_be_zero, np.maximum(implied, sizes + margins), sizes)
    if estimate.confirmed:
        small = ~may_be_zero & (sizes <= THRESHOLDS.zero_margins * margins)
        upper = np.where(small, sizes + margins, upper)
        unresolved |= small
    return Scale(roots * sizes, roots * implied, zero, unresolved, roots * upper)


def _implied_sizes(
    balance: Balance, zero: np.ndarray, sizes: np.ndarray, variations: np.ndarray
) -> Float[np.ndarray, " fields"]:
    """The size that its equations give each `zero` field, perhaps through other zero fields."""
    implied = np.zeros(len(sizes))
    for _ in range(zero.sum()):
        known = np.where(zero, implied, sizes), np.where(zero, implied, variations)
        for field in np.flatnonzero(zero & (implied == 0)).tolist():
            implied[field] = balance.implied_size(field, *known)
    return implied
