"""Overlapping subdomains of a box, under smooth windows that add up to 1.

Along one axis, the box is cut into equal cells with edges e_j. Window j is H(x − e_j) −
H(x − e_{j+1}), where H rises from 0 to 1 over `overlap` cells, and has every derivative. The outer
windows go on for ever. A subdomain's window is the product of those of its axes.

Windows that lie far enough apart never meet, and are given one *colour*. So a point is under at
most one window of each colour, however many subdomains there are.
"""

import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from pinntk.networks.embedding import Bounds
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms
from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree, static

_STEEPNESS = 2.0  # a gentler step must bend more sharply at its ends, which few points then miss
_FLAT = 0.99  # beyond which a step and all its derivatives are constant in floating point


@pytree
@dataclasses.dataclass(frozen=True)
class Cover:
    """A grid of `counts` subdomains, whose cells start at `low` and have the sides `spacing`.

    Subdomains are numbered in row-major order. `periods` is the number of colours along each axis.
    """

    low: Float[Array, " dim"]
    spacing: Float[Array, " dim"]
    overlap: Float[Array, ""]
    counts: tuple[int, ...] = static()
    periods: tuple[int, ...] = static()

    @classmethod
    def of(cls, domain: Bounds, counts: tuple[int, ...], overlap: float) -> "Cover":
        """The cover of a box, in which neighbours share a strip that is `overlap` cells wide."""
        low, high = np.array(list(domain.values()), float).T
        arrays = (np.asarray(x, float_type()) for x in (low, (high - low) / counts, overlap))
        periods = tuple(min(count, math.ceil(1 + overlap)) for count in counts)
        return cls(*arrays, counts, periods)  # type: ignore[call-arg, arg-type]

    @property
    def size(self) -> int:
        """The number of subdomains."""
        return math.prod(self.counts)

    @property
    def colours(self) -> Int[np.ndarray, "colours dim"]:
        """Each colour, as the place in the grid of its first subdomain."""
        return np.array(list(itertools.product(*map(range, self.periods))), np.int32)

    @property
    def members(self) -> Int[np.ndarray, "colours members"]:
        """The subdomains of each colour. A colour that has fewer than others repeats some."""
        numbers = np.arange(self.size, dtype=np.int32).reshape(self.counts)
        found = [
            numbers[tuple(map(slice, colour, self.counts, self.periods))].ravel()
            for colour in self.colours
        ]
        return np.stack([np.resize(own, len(found[0])) for own in found])

    def number_at(self, x: Float[Array, " dim"], colour: Int[Array, " dim"]) -> Int[Array, ""]:
        """The nearest subdomain of one colour, which is the only one whose window can reach x."""
        counts, periods = np.array(self.counts, np.int32), np.array(self.periods, np.int32)
        cells = (x - self.low) / self.spacing - 0.5
        steps = jnp.round((cells - colour.astype(x.dtype)) / periods.astype(x.dtype))
        steps = jnp.clip(steps.astype(np.int32), 0, (counts - 1 - colour) // periods)
        return ((colour + periods * steps) * self._strides).sum(dtype=np.int32)

    def centre(self, number: Int[Array, ""]) -> Float[Array, " dim"]:
        """The centre of a subdomain."""
        return self.low + (self._place(number).astype(self.low.dtype) + 0.5) * self.spacing

    @jax.jit  # so that its derivatives along all coordinates share their traces
    def window(self, number: Int[Array, ""], x: Float[Array, " dim"]) -> Float[Array, ""]:
        """The value at x of a subdomain's window."""
        counts = np.array(self.counts, np.int32)
        cut = np.flatnonzero(counts > 1)
        places, cells = self._place(number)[cut], ((x - self.centre(number)) / self.spacing)[cut]
        rising, falling = _step(jnp.stack([cells + 0.5, cells - 0.5]) / self.overlap)
        rising = jnp.where(places == 0, 1, rising)
        falling = jnp.where(places == counts[cut] - 1, 0, falling)
        return math.prod(rising - falling, start=jnp.ones((), x.dtype))

    def local_rows(self, atoms: Atoms, colour: Array) -> tuple[Int[Array, " atoms"], Atoms]:
        """For each row, its subdomain of one colour, and what it asks of that subdomain's network.

        By Leibniz's rule, D^α (w v) = Σ_{β ≤ α} binom(α, β) · D^(α−β) w · D^β v.
        """
        keys = multi.lower_set(atoms.indices)
        places, binomials = multi.leibniz_table(atoms.indices)

        def local(x: Array, coefficients: Array) -> tuple[Array, Array, Array]:
            number = self.number_at(x, colour)
            window = derivatives(lambda y: self.window(number, y), x, keys)
            mix = window[places] * binomials.astype(x.dtype)
            return number, x - self.centre(number), coefficients @ mix

        numbers, points, coefficients = jax.vmap(local)(atoms.points, atoms.coefficients)
        return numbers, Atoms(points, coefficients, keys)

    @property
    def _strides(self) -> np.ndarray:
        return np.cumprod((1, *self.counts[:0:-1]), dtype=np.int32)[::-1]

    def _place(self, number: Array) -> Int[Array, " dim"]:
        return number // self._strides % np.array(self.counts, np.int32)


def _step(z: Array) -> Array:
    """A smooth step, which is 0 up to z = −½ and 1 from z = ½ on."""
    is_rising = jnp.abs(2 * z) < _FLAT
    s = jnp.where(is_rising, 2 * z, 0)
    rise = jax.scipy.special.erf(_STEEPNESS * s * jax.lax.rsqrt(1 - s * s))
    return (1 + jnp.where(is_rising, rise, jnp.sign(z))) / 2
