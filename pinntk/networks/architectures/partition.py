"""The finite-basis PINN (Moseley, Markham and Nissen-Meyer, arXiv:2107.07871).

A field is u(x) = Σ_j w_j(x) v_j(x − c_j), with a perceptron v_j for each subdomain of a `Cover`.
Each sees its own subdomain as [−1, 1], where a fast wave of the whole domain is a slow one.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import sympy
from flax import nnx
from jaxtyping import Array, Int

from pinntk.errors import InputError
from pinntk.networks.architectures.base import Architecture, Fault
from pinntk.networks.cover import Cover
from pinntk.networks.embedding import Bounds, require_coordinates
from pinntk.networks.initial_arrays import stacked_arrays
from pinntk.networks.module import BuiltInModule, Frozen, Perceptron, Stacked, Traits
from pinntk.networks.streams import Arrays, Streams, Sum, streams_of
from pinntk.networks.wide import Patches

_BLOCKS_OF_A_SUBDOMAIN = 3  # on average. More blocks waste fewer places, but make smaller products.


class Partition(Architecture):
    """A perceptron for each of the `subdomains`, under windows that `overlap`."""

    own_keys = ("subdomains", "overlap")
    tolerated_keys = ()

    def faults(self) -> Iterator[Fault]:
        counts = self.network.subdomains
        for name in self.network.periodic if isinstance(counts, dict) else ():
            if counts.get(name, 1) > 1:
                yield "subdomains", f"{name} is periodic, and its subdomains would not be"

    def module(self, domain: Bounds | int, fields: int, seed: int) -> "PartitionModule":
        cover, design, subdomain = self._parts(domain)
        arrays = stacked_arrays(design.network, subdomain, fields, seed, cover.size)
        return PartitionModule(cover, Perceptron(design, arrays))

    def limit_of(self, domain: Bounds | int, fields: int, seed: int) -> Patches:
        cover, design, subdomain = self._parts(domain)
        return Patches(design.chain(subdomain, fields, seed), cover)

    def _parts(self, domain: Bounds | int) -> tuple[Cover, Architecture, Bounds]:
        """The cover, the architecture of one subdomain, and its bounds about its centre."""
        if isinstance(domain, int):
            raise InputError("network: a partition needs the domain's bounds")
        require_coordinates(self.network, domain)
        counts, overlap = self.counts(list(domain)), self.network.overlap
        subdomain = {}
        for (name, (low, high)), count in zip(domain.items(), counts, strict=True):
            side = (high - low) * ((1 + overlap) / count if count > 1 else 1)
            subdomain[name] = -side / 2, side / 2
        network = self.network.plain(domain).changed(scale_inputs=True)
        return Cover.of(domain, counts, overlap), network.design, subdomain

    def counts(self, names: list[str]) -> tuple[int, ...]:
        """The number of subdomains along each coordinate. A total is spread as evenly as can be."""
        stated = self.network.subdomains
        if not isinstance(stated, dict):
            free = [name for name in names if name not in self.network.periodic]
            if not free:
                raise InputError("network.subdomains: every coordinate is periodic, so none is cut")
            total, stated = stated, dict.fromkeys(free, 1)
            for prime in sorted(sympy.factorint(total, multiple=True), reverse=True):
                stated[min(free, key=stated.__getitem__)] *= int(prime)
        return tuple(stated.get(name, 1) for name in names)


class PartitionModule(BuiltInModule):
    """The module of a partition. The parameters of its `subnetworks` are stacked.

    One point passes through every subnetwork. Many points are sorted into blocks that each lie in
    one subdomain, so that their cost does not grow with the number of subdomains.
    """

    def __init__(self, cover: Cover, subnetworks: Perceptron) -> None:
        self.cover = Frozen(cover)
        self.subnetworks = subnetworks

    @property
    def traits(self) -> Traits:
        return Traits(has_patches=True)

    def subnetwork(self, number: Array | int) -> Perceptron:
        """The network of one subdomain."""
        parts: Any = nnx.split(self.subnetworks, Stacked, ...)
        definition, stacks, frozen = parts
        params = jax.tree.map(lambda stack: jnp.asarray(stack)[number], stacks)
        return nnx.merge(definition, params, frozen, copy=True)

    def streams(self, x: Array, sums: Sequence[Sum], axes: Sequence[int]) -> Streams:
        cover = self.cover.get_value()
        windowed = functools.partial(self._windowed, axes=axes)
        if x.ndim == 1:
            each: Arrays = jax.vmap(windowed, (0, None, None))(jnp.arange(cover.size), x, sums)
            return Streams(*each, sums).mapped(lambda stream: stream.sum(axis=0))

        by_colour = jax.vmap(jax.vmap(cover.number_at, (1, None)), (None, 0))
        numbers, points, slots = _blocks(by_colour(x, cover.colours), cover.size)

        def in_block(number: Array, which: Array) -> Arrays:
            weights = jax.tree.map(lambda w: jnp.asarray(w)[which] if jnp.ndim(w) else w, sums)
            return windowed(number, jnp.asarray(x)[:, which], weights)

        def at_points(stream: Array) -> Array:
            by_slot = jnp.moveaxis(stream, 0, 1).reshape(stream.shape[1], -1)
            return by_slot[:, slots].sum(axis=1)

        each = jax.vmap(in_block)(numbers, points)
        return Streams(*each, sums).mapped(at_points)

    def _windowed(
        self, number: Array, x: Array, sums: Sequence[Sum], axes: Sequence[int]
    ) -> Arrays:
        """The value, the slopes and the totals of the term w_j v_j of one subdomain."""
        cover = self.cover.get_value()
        centre = jnp.expand_dims(cover.centre(number), range(1, x.ndim))
        values = self.subnetwork(number).streams(x - centre, sums, axes)
        product = values * streams_of(lambda y: cover.window(number, y)[None], x, sums, axes)
        return product.value, product.slopes, product.totals


def _blocks(
    numbers: Int[Array, "colours points"], subdomains: int
) -> tuple[Int[Array, " blocks"], Int[Array, "blocks size"], Int[Array, "colours points"]]:
    """Sorts points into blocks of one size, given the `numbers` of their subdomains.

    Returns each block's subdomain, its points, and the slot among all blocks of each entry of
    `numbers`. Only a subdomain's last block can have spare slots, which bounds the count of blocks.
    """
    flat = numbers.ravel()
    size = 8 * math.ceil(len(flat) / subdomains / _BLOCKS_OF_A_SUBDOMAIN / 8)
    blocks = len(flat) // size + min(subdomains, len(flat))
    counts = jnp.bincount(flat, length=subdomains)
    spare = -counts % size
    order = jnp.argsort(flat)
    sorted_slots = jnp.arange(len(flat)) + (jnp.cumsum(spare) - spare)[flat[order]]
    slots = jnp.zeros_like(sorted_slots).at[order].set(sorted_slots)
    # A spare slot holds the first point, and nothing reads its result.
    entries = jnp.zeros(blocks * size, order.dtype).at[sorted_slots].set(order).reshape(-1, size)
    return flat[entries[:, 0]], entries % numbers.shape[1], slots.reshape(numbers.shape)
