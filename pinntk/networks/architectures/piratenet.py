"""PirateNet (Wang et al., arXiv:2402.00326): gated blocks that start as the identity."""

from collections.abc import Collection, Sequence
from typing import Any

from pinntk.networks.architectures.base import Architecture, Layer, Map, Scalar


class PirateNet(Architecture):
    """A chain of `depth` blocks h ← h + α (f(h) − h), where f has three layers and two gates.

    The layers are two encoders, one that lifts the input unless it has `width` entries already,
    the blocks' own, the output layer, and last each block's α.
    """

    why_no_limit = (
        "its gates multiply branches that share layers, and the gradient in each block's α stays "
        "random however wide it is"
    )

    @property
    def unused_keys(self) -> Collection[str]:
        return set(super().unused_keys) - {"alpha"}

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
