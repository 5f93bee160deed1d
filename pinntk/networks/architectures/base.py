"""The base class of architectures. One states its layers, its forward pass and its limit."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from pinntk.errors import NoKernelError
from pinntk.networks.wide import Chain, Layer, Wide

Map = Callable[[Any], Any]
Fault = tuple[str, str]  # a key of the [network] table, and what is wrong with it


class Scalar(NamedTuple):
    """A layer z = a · h, with one trained number a that starts at `first`."""

    first: float


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A kind of network. By default it is a chain of dense layers.

    It has no infinite-width limit until it states one, so that none inherits another's kernel.
    One that is no single chain overrides `module` and `limit_of`, in place of `layers`, `forward`
    and `limit`.
    """

    network: Any  # the [network] table
    why_no_limit = "none has been derived for it"

    own_keys: ClassVar[tuple[str, ...]] = ()  # which other architectures refuse
    width_keys: ClassVar[tuple[str, ...]] = ("width",)  # the sizes that its limit takes to infinity
    # Stored studies may state these keys of other architectures, so they only get a warning.
    tolerated_keys: ClassVar[tuple[str, ...]] = ("omega", "alpha")

    @property
    def activation(self) -> str:
        """The name of the nonlinearity, which decides how smooth the network is."""
        return self.network.activation

    @property
    def units(self) -> Any:
        """What `forward` applies as `activate`: the name of an activation, or a basis."""
        return self.activation

    @property
    def limit_caveat(self) -> str | None:
        """What a reader of its infinite-width kernel must know, if a large width is not enough."""
        return None

    def faults(self) -> Iterator[Fault]:
        """The keys, other than another architecture's own, whose values do not suit this one."""
        return iter(())

    @property
    def unused_keys(self) -> Collection[str]:
        """The keys of the `[network]` table that have no effect on this architecture."""
        ntk = self.network.parameterization == "ntk"
        return {*self.tolerated_keys, *(["init"] if ntk else ["w_std", "b_std"])}

    def module(self, domain: Any, fields: int, seed: int) -> Any:
        """The Flax NNX module, from one point of `domain` to the values of all `fields`."""
        from pinntk.networks.initial_arrays import initial_arrays  # which imports JAX
        from pinntk.networks.module import Perceptron

        return Perceptron(self, initial_arrays(self.network, domain, fields, seed))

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

    def chain(self, domain: Any, fields: int, seed: int) -> Chain:
        """The layers of `limit`, on the embedding that this `seed` gives."""
        from pinntk.networks.embedding import embedding  # which imports JAX

        embed = embedding(self.network, domain, seed)
        return Chain(embed, tuple(self.limit(embed.size, fields)), self.units)

    def limit_of(self, domain: Any, fields: int, seed: int) -> Wide:
        """The limit of `module` at infinite width."""
        return self.chain(domain, fields, seed)

    def wide(self, domain: Any, fields: int, seed: int, kind: str) -> Wide:
        """`limit_of`, or a `NoKernelError` if the kernel of this `kind` has no limit."""
        if self.network.factorized and kind == "ntk":
            raise NoKernelError(
                "there is no infinite-width NTK for a factorized network: each output's scale is "
                "one random number, whose gradient stays random however wide the network is"
            )
        return self.limit_of(domain, fields, seed)
