"""The schedule of a learning rate over one stage of training."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class Schedule:
    """A learning rate's linear rise from 0 over `warmup` steps, and its fall over `steps` more.

    An exponential fall is by `decay` in each step. A `cosine` ends at the share `decay`.
    """

    decay: Any = 1.0
    warmup: Any = 0
    steps: Any = 1
    cosine: bool = static(default=False)

    def share(self, step: Any, xp: Any = jnp) -> Any:
        """The share of the stated learning rate at `step`. `xp` is `jax.numpy` or `numpy`."""
        since = xp.maximum(step - self.warmup, 0)
        if self.cosine:
            wave = (1 + xp.cos(xp.pi * xp.minimum(since / self.steps, 1))) / 2
            falling = self.decay + (1 - self.decay) * wave
        else:
            falling = self.decay**since
        return xp.where(step < self.warmup, step / xp.maximum(self.warmup, 1), falling)
