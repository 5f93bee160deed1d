"""One network for each window of time, as a single model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.networks.model import Model


@dataclasses.dataclass(frozen=True)
class Windowed:
    """The `apply` of `count` networks, whose parameters are stacked.

    Each sees its own window stretched over the whole `span` of coordinate `time`. Where windows
    meet, the later one counts. If `joined` is 1, its jump in value fades over the window, and if it
    is more, so does its jump in slope.
    """

    inner: Callable[[Any, Any, Array], Array]
    time: int
    span: tuple[float, float]
    count: int
    joined: int = 0
    batched: bool = False

    def place(self, points: Array) -> tuple[Array, Array]:
        """The window of each point, and the share of that window that lies before it."""
        low, high = self.span
        position = (points[..., self.time] - low) / (high - low) * self.count
        window = jnp.clip(jnp.floor(jax.lax.stop_gradient(position)), 0, self.count - 1)
        return window.astype(jnp.int32), position - window

    def local(self, points: Array, share: Any) -> Array:
        low, high = self.span
        times = jnp.asarray(low + (high - low) * share)[..., None]
        return jnp.where(np.arange(points.shape[-1]) == self.time, times, points)

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        def every(share: Array) -> Array:
            return jax.vmap(lambda own: jnp.ravel(self.inner(own, frozen, self.local(x, share))))(
                params
            )

        window, share = self.place(x)
        values = every(share)
        if self.joined:
            ends = jnp.array([0, 1], x.dtype)
            both = jax.jvp(jax.vmap(every), (ends,), (jnp.ones_like(ends),))
            value, slope = (jnp.pad(at[0, 1:] - at[1, :-1], ((1, 0), (0, 0))) for at in both)
            faded = (1 + 2 * share) * value + (share * slope if self.joined > 1 else 0)
            values -= (1 - share) ** 2 * faded
        return jnp.where((jnp.arange(self.count) == window)[:, None], values, 0).sum(axis=0)


def windowed(model: Model, time: int, span: tuple[float, float], params: Sequence[Any]) -> Model:
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *params)
    return Model(stacked, model.frozen, Windowed(model.apply, time, span, len(params)))
