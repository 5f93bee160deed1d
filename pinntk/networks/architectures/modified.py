"""The modified MLP, whose hidden layers are gates between two encodings of the input."""

from collections.abc import Sequence
from typing import Any

from pinntk.networks.architectures.base import Architecture, Layer, Map


class Modified(Architecture):
    """A perceptron whose hidden layers give u + φ(z) · (v − u), for encodings u and v of the input.

    It is that of Wang, Teng and Perdikaris (arXiv:2001.04536).
    """

    why_no_limit = (
        "its gates multiply branches that share layers, which the Gaussian recursion does not cover"
    )

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        chain = super().layers(inputs, outputs)
        return [*chain, chain[0], chain[0]]

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        u, v = (activate(encoder(h)) for encoder in layers[-2:])
        return Architecture.forward(layers[:-2], lambda z: u + activate(z) * (v - u), h)
