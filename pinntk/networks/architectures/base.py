"""What an architecture states: its layers, its forward pass, and its limit or a refusal."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from pinntk.errors import NoKernelError

Map = Callable[[Any], Any]


class Layer(NamedTuple):
    """z = w_gain · W h + b_gain · b, with W and b drawn at deviations `w_init` and `b_init`."""

    fan_in: int
    fan_out: int
    w_gain: float
    b_gain: float
    w_init: float
    b_init: float
    skip: bool = False  # whether, in a limit, the previous layer's z is added


class Scalar(NamedTuple):
    """z = a · h, with one trained number a that starts at `first`."""

    first: float


@dataclasses.dataclass(frozen=True)
class Architecture:
    """By default a chain of dense layers with no limit, so that none inherits another's kernel."""

    network: Any  # the [network] table
    why_no_limit = "none has been derived for it"

    @property
    def activation(self) -> str:
        return self.network.activation

    @property
    def unused_keys(self) -> Collection[str]:
        ntk = self.network.parameterization == "ntk"
        return {"omega", "alpha", *(["init"] if ntk else ["w_std", "b_std"])}

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        """Every dense layer, in the order in which their weights are drawn."""
        sizes = itertools.pairwise([inputs, *[self.network.width] * self.network.depth, outputs])
        return [Layer(*fans, *self.scales(number, *fans)) for number, fans in enumerate(sizes)]

    def scalars(self) -> list[Scalar]:
        """`forward` gets these after the dense layers."""
        return []

    def scales(self, number: int, fan_in: int, fan_out: int) -> tuple[float, float, float, float]:
        if self.network.parameterization == "ntk":
            return self.network.w_std / math.sqrt(fan_in), self.network.b_std, 1.0, 1.0
        fan = (fan_in + fan_out) / 2 if self.network.init == "glorot" else fan_in
        return 1.0, 1.0, 1 / math.sqrt(fan), 0.0

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        """`h` is an array, or the streams of its derivatives. Both have +, − and *."""
        for layer in layers[:-1]:
            h = activate(layer(h))
        return layers[-1](h)

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        """A chain of layers whose Gaussian recursion gives the infinite-width kernel."""
        name = f"the {self.network.architecture} architecture"
        raise NoKernelError(f"there is no infinite-width kernel for {name}: {self.why_no_limit}")
