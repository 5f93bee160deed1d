"""The networks of several windows of time, joined into a single model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.networks.embedding import Bounds
from pinntk.networks.model import Model


@dataclasses.dataclass(frozen=True)
class Windowed:
    """The `apply` of `count` networks, one for each window, whose parameters are stacked.

    Each sees its own window stretched over the whole `span` of coordinate `time`. A window's
    network starts near the end of the one before, but not exactly there. So that difference is
    taken off, times a cubic Hermite polynomial that fades it out over the window. `joined` is the
    number of conditions that then hold exactly: 1 for the value, 2 for the slope in time too, or 0.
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
        """The `points` as a window's network sees them: at this `share` of the whole span."""
        low, high = self.span
        times = jnp.asarray(low + (high - low) * share)[..., None]
        return jnp.where(np.arange(points.shape[-1]) == self.time, times, points)

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        def every(share: Array) -> Array:
            return jax.vmap(lambda own: jnp.ravel(self.inner(own, frozen, self.local(x, share))))(
                params
            )

        window, share = self.place(x)
        if not self.joined:
            values = every(share)
        else:
            # The ends go through the same `vmap` as the point, so that one network is compiled.
            shares = jnp.stack([jnp.zeros_like(share), jnp.ones_like(share), share])
            if self.joined > 1:
                both = jax.jvp(jax.vmap(every), (shares,), (jnp.ones_like(shares),))
            else:
                both = (jax.vmap(every)(shares),) * 2
            values = both[0][2]
            value, slope = (jnp.pad(at[0, 1:] - at[1, :-1], ((1, 0), (0, 0))) for at in both)
            faded = (1 + 2 * share) * value + (share * slope if self.joined > 1 else 0)
            values -= (1 - share) ** 2 * faded
        return jnp.where((jnp.arange(self.count) == window)[:, None], values, 0).sum(axis=0)


def join_windows(
    model: Model,
    bounds: Bounds,
    count: int,
    joined: int,
    trained: Sequence[Any] = (),
    backwards: bool = False,
) -> Model:
    """One model over `count` windows of the coordinate t, each with a copy of `model`.

    `joined` is as in `Windowed`. `trained` are the windows' parameters in the order of training,
    which may run `backwards` in time. Windows yet to come repeat the last of them, or the model's
    own if there are none.
    """
    params = list(trained) or [model.params]
    params += params[-1:] * (count - len(params))
    if count == 1:
        return model.with_params(params[0])
    if backwards:
        params.reverse()
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *params)
    apply = Windowed(model.apply, list(bounds).index("t"), bounds["t"], count, joined)
    return Model(stacked, model.frozen, apply)
