"""The Kolmogorov–Arnold network with Chebyshev layers (Shukla et al., arXiv:2406.02917).

A layer puts a trained function on every edge: z′_j = b_j + Σ_i Σ_n c_jin T_n(tanh z_i), for n from
1 to `degree`. So it is a dense layer on the features f_n(z_i) = T_n(tanh z_i). At infinite width
the first layer is dense on the features of the point, and each later one has the recursion of a
perceptron, with E[φ φ] replaced by mean_n E[f_n f_n].
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import Chebyshev

from pinntk.errors import NoKernelError
from pinntk.networks.activations import Mixture
from pinntk.networks.architectures.base import Architecture, Fault, Map
from pinntk.networks.embedding import Bounds, Embedding
from pinntk.networks.tanh_polynomials import as_mixture
from pinntk.networks.wide import Chain, Layer
from pinntk.util.pytrees import pytree, static


class KAN(Architecture):
    """A chain of Chebyshev layers."""

    own_keys = ("degree",)
    tolerated_keys = ()

    @property
    def units(self) -> "ChebyshevBasis":
        return ChebyshevBasis(self.network.degree)

    def faults(self) -> Iterator[Fault]:
        if self.network.activation != "tanh":
            yield "activation", "a kan has none, since it learns a function on each edge"

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        sizes = [inputs, *[self.network.width] * self.network.depth, outputs]
        fans = [(self.network.degree * units, out) for units, out in itertools.pairwise(sizes)]
        return [Layer(*pair, *self.scales(number, *pair)) for number, pair in enumerate(fans)]

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        for layer in layers:
            h = layer(activate(h))
        return h

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return self.layers(inputs, outputs)

    def chain(self, domain: Bounds | int, fields: int, seed: int) -> Chain:
        plain = super().chain(domain, fields, seed)
        return plain._replace(embedding=_Features(plain.embedding, self.units))


@dataclasses.dataclass(frozen=True)
class ChebyshevBasis:
    """The functions T_n(tanh z) for n from 1 to `degree`, as an `activations.Basis`."""

    degree: int

    def __str__(self) -> str:
        return f"Chebyshev layers of degree {self.degree}"

    def __call__(self, z: Array) -> Array:
        t = jnp.tanh(z)
        polynomials = [jnp.ones_like(t), t]
        while len(polynomials) <= self.degree:
            polynomials.append(2 * t * polynomials[-1] - polynomials[-2])
        return jnp.concatenate(polynomials[1:])

    def mixtures(self, dtype: np.dtype) -> tuple[Mixture, ...]:
        return _mixtures(self.degree, np.dtype(dtype))


@functools.cache
def _mixtures(degree: int, dtype: np.dtype) -> tuple[Mixture, ...]:
    fits = [as_mixture(Chebyshev.basis(n) / math.sqrt(degree), dtype) for n in range(1, degree + 1)]
    if max(fit.error for fit in fits) > math.sqrt(np.finfo(dtype).eps) / 4:
        raise NoKernelError(
            f"the infinite-width kernel of a kan of degree {degree} exists, but {dtype} cannot "
            "hold the sums that give it; the finite-width kernel has no such limit"
        )
    return tuple(fit.mixture for fit in fits)


@pytree
@dataclasses.dataclass(frozen=True)
class _Features:
    """The inputs of the first dense layer, which are the `basis` at each embedded coordinate."""

    embedding: Embedding
    basis: ChebyshevBasis = static()

    affine = False

    def __call__(self, x: Array) -> Array:
        return self.basis(self.embedding(x))
