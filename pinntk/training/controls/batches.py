"""Mini-batches, drawn on the device."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective, StepControl
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class Batches(StepControl):
    """A step control that trains on a new mini-batch in each step.

    `points` is the size of each term's batch. A batch depends on `seed` and the step alone.
    """

    seed: Any  # the two words of a random key
    points: tuple[int, ...] = static()

    def draw(self, objective: Objective) -> Objective:
        key = jax.random.wrap_key_data(jax.numpy.asarray(self.seed), impl="threefry2x32")
        keys = jax.random.split(jax.random.fold_in(key, objective.step))
        terms, spare = (self._batch(objective.terms, each) for each in keys)
        return dataclasses.replace(objective, terms=terms, spare=spare)

    def _batch(self, terms: Sequence[LossTerm], key: Array) -> list[LossTerm]:
        keys = jax.random.split(key, len(terms))
        return [
            term if term.count <= size else term.take(_chosen(term.count, size, own))
            for term, size, own in zip(terms, self.points, keys, strict=True)
        ]


def batch_scatter(losses: np.ndarray) -> float:
    """The factor by which the losses of successive batches differ, in the later half of a run."""
    late = losses[len(losses) // 2 :]
    late = late[late > 0]
    return float(np.exp(np.median(np.abs(np.diff(np.log(late)))))) if len(late) > 1 else 1.0


def _chosen(count: int, size: int, key: Array) -> Array:
    """A stratified sample of `size` indices below `count`, at a cost that depends on `size` alone.

    The strata start at a random offset, so each index has the same chance, and none comes twice.
    """
    edges = (np.arange(size + 1) * count // size).astype(np.uint32)
    bits = jax.random.bits(key, (size + 1,), np.uint32)
    return ((bits[1:] % np.diff(edges) + edges[:-1] + bits[0] % count) % count).astype(np.int32)
