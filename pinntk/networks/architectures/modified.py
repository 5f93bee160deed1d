"""The modified MLP, whose hidden layers are gates between two encodings of the input."""

from collections.abc import Sequence
from typing import Any

from pinntk.networks.architectures.base import Architecture, Map
from pinntk.networks.wide import Chain, Layer, Units


class Modified(Architecture):
    """A perceptron whose hidden layers give u + φ(z) · (v − u), for encodings u and v of the input.

    It is that of Wang, Teng and Perdikaris (arXiv:2001.04536).
    """

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        chain = super().layers(inputs, outputs)
        return [*chain, chain[0], chain[0]]

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        u, v = (activate(encoder(h)) for encoder in layers[-2:])
        return Architecture.forward(layers[:-2], lambda z: u + activate(z) * (v - u), h)

    def limit(self, inputs: int, outputs: int) -> list[Layer]:
        return super().layers(inputs, outputs)

    def chain(self, domain: Any, fields: int, seed: int) -> Chain:
        return super().chain(domain, fields, seed)._replace(gate=gated)


def gated(g: Units, u: Units) -> tuple[Any, Any]:
    """The kernels S and Θ of the units u + g · (v − u) of a wide layer.

    A unit's g, u and v have their own weights, and so are independent. u and v have the law of the
    first layer's activations. They serve every layer, but the gradients that reach them from two
    layers are uncorrelated, and so add nothing to Θ. With

        m = E[g (1 − g′) + g′ (1 − g)]  and  C = E[u u′] − E[u] E[u′],

    the kernels are S = S_u − m C and Θ = (1 − m) Θ_u + 2 C Θ_g.
    """
    mixing = g.mean + g.other_mean - g.nngp - g.nngp
    covariance = u.nngp - u.mean * u.other_mean
    through_gate = covariance * g.ntk
    return u.nngp - mixing * covariance, u.ntk - mixing * u.ntk + through_gate + through_gate
