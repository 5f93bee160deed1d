"""A small objective on a round number of points, so that nearby counts share a compiled program."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pinntk.training.objective import Objective, Trainable, residuals
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree

_FINEST = 8  # points between two counts, which is as many as a processor takes at once
_MOST_WORK = 2 * 10**6  # rows times parameters, beyond which spare rows cost more than compiling


@pytree
@dataclasses.dataclass(frozen=True)
class Padded(Objective):
    """An objective whose terms end in spare copies of their last point, which add no loss.

    `shares` has, for each term, the share of each row in that term's mean. The residuals and the
    kernel include the spare rows, whose weights are zero.
    """

    shares: Sequence[Float[ArrayLike, " rows"]] = ()

    def __call__(self, state: Trainable) -> tuple[Array, Array]:
        rows = residuals(self.kernel.model, self.terms, state)
        parts = zip(self.terms, self.shares, rows, strict=True)
        stated = jnp.stack([term.weight * jnp.sum(share * r**2) for term, share, r in parts])
        return (self.factors * stated).sum(), stated.sum()

    def row_factors(self, rows: list[Array]) -> list[Any]:
        return [share * len(term) for term, share in zip(self.terms, self.shares, strict=True)]

    def row_weights(self, state: Trainable) -> Float[Array, " rows"]:
        parts = zip(self.terms, self.factors, self.shares, strict=True)
        return jnp.concatenate([term.weight * factor * share for term, factor, share in parts])


def padded(objective: Objective) -> Objective:
    """The same loss on round numbers of points, if it is small and no control acts in its steps."""
    work = sum(term.atom_count for term in objective.terms) * objective.kernel.model.size
    if objective.controls or work > _MOST_WORK:
        return objective
    terms, shares = [], []
    for term in objective.terms:
        points = np.arange(round_count(term.count))
        terms.append(term.take(np.minimum(points, term.count - 1)))
        is_stated = np.tile(points < term.count, term.pointwise.equations)
        shares.append((is_stated / len(term)).astype(float_type()))
    return jax.device_put(Padded(objective.kernel, terms, objective.factors, shares=shares))


def round_count(points: int) -> int:
    """Rounds `points` up to one of four counts in each doubling, as 300 to 320 and 330 to 384."""
    step = max(_FINEST, 2 ** points.bit_length() // 8)
    return points + -points % step
