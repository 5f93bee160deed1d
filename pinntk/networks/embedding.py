"""The frozen map from coordinates to a network's first layer."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.networks.description import Network
from pinntk.util.devices import all_placed
from pinntk.util.fusion import stored
from pinntk.util.pytrees import pytree, static

Bounds = Mapping[str, tuple[float, float]]


@pytree
@dataclasses.dataclass(frozen=True)
class Embedding:
    """The map z = scale · (x − centre), then cos kz and sin kz if periodic, then Fourier features.

    k runs from 1 to `harmonics`. The features are sin(2π B z) and cos(2π B z) (Tancik et al.,
    arXiv:2006.10739), with B the `frequencies`. So a Fourier scale is in cycles per unit of z.
    """

    centre: Float[Array, " dim"]
    scale: Float[Array, " dim"]
    frequencies: Float[Array, "inputs features"] | None
    periodic: tuple[int, ...] = static()
    harmonics: int = static(default=1)

    @property
    def affine(self) -> bool:
        return self.frequencies is None and not self.periodic

    @property
    def size(self) -> int:
        """The number of its outputs."""
        if self.frequencies is None:
            return len(self.centre) + (2 * self.harmonics - 1) * len(self.periodic)
        return 2 * self.frequencies.shape[1]

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " size"]:
        z = self.before_features(x)
        return z if self.frequencies is None else waves(z)

    def before_features(self, x: Float[Array, " dim"]) -> Array:
        """The phases 2π B z of the Fourier features, or z itself if there are none."""
        z = self.scale * (x - self.centre)
        if self.periodic:
            angles = z[np.array(self.periodic)]
            angles = jnp.concatenate([k * angles for k in range(1, self.harmonics + 1)])
            others = z[np.setdiff1d(np.arange(len(z)), self.periodic)]
            z = jnp.concatenate([others, jnp.cos(angles), jnp.sin(angles)])
        return z if self.frequencies is None else 2 * jnp.pi * (z @ self.frequencies)


@jax.custom_jvp
def waves(phases: Array) -> Array:
    """The sines of the `phases`, followed by their cosines.

    Their derivatives reuse them, since on a CPU one sine takes as long as a thousand products.
    """
    return stored(jnp.concatenate([jnp.sin(phases), jnp.cos(phases)]))


@waves.defjvp
def _waves_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    both, (change,) = waves(*primals), tangents
    sines, cosines = jnp.split(both, 2)
    return both, jnp.concatenate([cosines * change, -sines * change])


def named_bounds(domain: Bounds | int) -> Bounds:
    """The bounds of a box, or [−1, 1] for each of `domain` coordinates that have none."""
    if isinstance(domain, int):
        return {str(axis): (-1.0, 1.0) for axis in range(domain)}
    return domain


def require_coordinates(network: Network, domain: Bounds | int) -> None:
    """Refuses a network that needs a coordinate, or its bounds, which `domain` lacks."""
    if isinstance(domain, int):
        if network.scale_inputs or network.periodic or network.stretch:
            raise InputError("network: scale_inputs, stretch and periodic need the domain's bounds")
        return
    for key in ("periodic", "stretch", "subdomains"):
        named = getattr(network, key)
        for name in () if isinstance(named, int) else named:
            if name not in domain:
                known = list(domain)
                raise InputError(f"network.{key}: {name!r} is not one of the coordinates {known}")


def embedding(network: Network, domain: Bounds | int, seed: int) -> Embedding:
    """The embedding of `network` on a box, or on `domain` coordinates without bounds."""
    require_coordinates(network, domain)
    domain = named_bounds(domain)
    names = list(domain)
    low, high = np.array(list(domain.values()), float).T
    centre, scale = np.zeros_like(low), np.ones_like(low)
    if network.scale_inputs:
        centre, scale = (low + high) / 2, 2 / (high - low)
    for name, factor in network.stretch.items():
        if name in network.periodic:
            raise InputError(f"network.stretch: {name} is periodic, so give it `harmonics` instead")
        scale[names.index(name)] *= factor
    periodic = sorted({names.index(name) for name in network.periodic})
    centre[periodic] = low[periodic]
    scale[periodic] = 2 * np.pi / (high - low)[periodic]

    frequencies: Any = None
    if network.fourier_scales:
        # A stream of its own, so that B does not change with the width or the depth.
        random = np.random.default_rng([seed, 1])
        shape = (len(names) + (2 * network.harmonics - 1) * len(periodic), network.fourier_features)
        draws = [size * random.standard_normal(shape) for size in network.fourier_scales]
        frequencies = np.hstack(draws)
    return all_placed(Embedding(centre, scale, frequencies, tuple(periodic), network.harmonics))
