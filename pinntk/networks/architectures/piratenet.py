"""PirateNet (Wang et al., arXiv:2402.00326): gated blocks that start as the identity."""

from collections.abc import Sequence
from typing import Any

from pinntk.networks.architectures.base import Architecture, Map, Scalar
from pinntk.networks.wide import Layer


class PirateNet(Architecture):
    """A chain of `depth` blocks h ← h + α (f(h) − h), where f has three layers and two gates.

    The layers are two encoders, one that lifts the input unless it has `width` entries already,
    the blocks' own, the output layer, and last each block's α.
    """

    own_keys = ("alpha",)
    tolerated_keys = ("omega",)
    why_no_limit = "the gradient in each block's α stays random however wide the network is"

    def layers(self, inputs: int, outputs: int) -> list[Layer]:
        width = self.network.width
        fans = [(inputs, width)] * (2 if inputs == width else 3)
        fans += [(width, width)] * 3 * self.network.depth + [(width, outputs)]
        return [Layer(*pair, *self.scales(number, *pair)) for number, pair in enumerate(fans)]

    def scalars(self) -> list[Scalar]:
        return [Scalar(self.network.alpha)] * self.network.depth

    @staticmethod
    def forward(layers: Sequence[Map], activate: Map, h: Any) -> Any:
        blocks, lifts = divmod(len(layers) - 3, 4)
        u, v = (activate(encoder(h)) for encoder in layers[:2])
        if lifts:
            h = activate(layers[2](h))
        gap = u - v
        dense, alphas = layers[2 + lifts : -blocks], layers[-blocks:]
        for k, alpha in enumerate(alphas):
            z = h
            for layer in dense[3 * k : 3 * k + 2]:
                z = v + activate(layer(z)) * gap
            h = h + alpha(activate(dense[3 * k + 2](z)) - h)
        return dense[-1](h)
