"""How the learning rate moves over a stage."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class Schedule:
    """A linear rise from 0 over `warmup` steps, and then a fall over `steps` more.

    An exponential fall is by `decay` in each step. A `cosine` ends at the share `decay`.
    """

    decay: Any = 1.0
    warmup: Any = 0
    steps: Any = 1
    cosine: bool = static(default=False)

    def share(self, step: Any, xp: Any = jnp) -> Any:
        """Of the stated learning rate. `xp` is JAX's NumPy, or NumPy itself."""
        since = xp.maximum(step - self.warmup, 0)
        if self.cosine:
            wave = (1 + xp.cos(xp.pi * xp.minimum(since / self.steps, 1))) / 2
            falling = self.decay + (1 - self.decay) * wave
        else:
            falling = self.decay**since
        return xp.where(step < self.warmup, step / xp.maximum(self.warmup, 1), falling)
