"""The base class of architectures. One states its layers, its forward pass and its limit."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from pinntk.errors import NoKernelError

Map = Callable[[Any], Any]


class Layer(NamedTuple):
    """A dense layer, z = w_gain · W h + b_gain · b.

    W and b are drawn with the standard deviations `w_init` and `b_init`.
    """

    fan_in: int
    fan_out: int
    w_gain: float
    b_gain: float
    w_init: float
    b_init: float
    skip: bool = False  # whether, in a limit, the previous layer's z is added


class Scalar(NamedTuple):
    """A layer z = a · h, with one trained number a that starts at `first`."""

    first: float


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A kind of network. By default it is a chain of dense layers.

    It has no infinite-width limit until it states one, so that none inherits another's kernel.
    One that is not made of dense layers overrides `module` in place of `layers` and `forward`.
    """

    network: Any  # the [network] table
    why_no_limit = "none has been derived for it"

    @property
    def activation(self) -> str:
        return self.network.activation

    @property
    def unused_keys(self) -> Collection[str]:
        """The keys of the `[network]` table that have no effect on this architecture."""
        ntk = self.network.parameterization == "ntk"
        return {"omega", "alpha", *(["init"] if ntk else ["w_std", "b_std"])}

    def module(self, domain: Any, fields: int, seed: int) -> Any:
        """The Flax NNX module, from one point of `domain` to the values of all `fields`."""
        from pinntk.networks.module import Perceptron  # which imports JAX

        return Perceptron(self.network, domain, fields, seed)

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        """Every dense layer, in the order in which their weights are drawn."""
        sizes = itertools.pairwise([inputs, *[self.network.width] * self.network.depth, outputs])
        return [Layer(*fans, *self.scales(number, *fans)) for number, fans in enumerate(sizes)]

    def scalars(self) -> list[Scalar]:
        """The layers of one trained number each, which `forward` gets after the dense ones."""
        return []

    def scales(self, number: int, fan_in: int, fan_out: int) -> tuple[float, float, float, float]:
        """The `w_gain`, `b_gain`, `w_init` and `b_init` of the dense layer of this `number`."""
        if self.network.parameterization == "ntk":
            return self.network.w_std / math.sqrt(fan_in), self.network.b_std, 1.0, 1.0
        fan = (fan_in + fan_out) / 2 if self.network.init == "glorot" else fan_in
        return 1.0, 1.0, 1 / math.sqrt(fan), 0.0

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        """The forward pass. `h` is an array or the streams of its derivatives, with +, − and *."""
        for layer in layers[:-1]:
            h = activate(layer(h))
        return layers[-1](h)

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        """A chain of layers whose Gaussian recursion gives the infinite-width kernel."""
        name = f"the {self.network.architecture} architecture"
        raise NoKernelError(f"there is no infinite-width kernel for {name}: {self.why_no_limit}")
