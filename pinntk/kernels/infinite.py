"""Infinite-width kernels of a network description or of a user's `stax` model."""

from collections.abc import Callable
from typing import Any

from pinntk.errors import InputError
from pinntk.kernels.base import Kernel
from pinntk.kernels.blocks import BlockKernel
from pinntk.kernels.patches import PatchKernel
from pinntk.kernels.separable import separable_kernel
from pinntk.kernels.stax_engine import StaxKernel, stax_kernel
from pinntk.kernels.taylor.duals import dual
from pinntk.kernels.taylor.engine import TaylorKernel, layer_table
from pinntk.kernels.taylor.gates import GatedKernel
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds
from pinntk.networks.several import SeveralNetworks
from pinntk.networks.wide import Blocks, Chain, Patches, Product, Wide
from pinntk.util.devices import all_placed
from pinntk.util.precision import float_type

ENGINES = ("auto", "taylor", "neural-tangents")


def infinite_kernel(
    network: Any,
    domain: Bounds | int = 1,
    fields: int = 1,
    *,
    kind: str = "ntk",
    engine: str = "auto",
    seed: int = 0,
) -> Kernel:
    """The neural tangent kernel, or the NNGP kernel, of a network in the limit of infinite width.

    Args:
        network: A `Network`, a `stax` model, or the `kernel_fn` of one.
        domain: The number of coordinates, or their bounds by name.
        fields: The number of the network's outputs.
        kind: "ntk", or "nngp" for the covariance of the outputs at initialisation.
        engine: "taylor" or "neural-tangents". "auto" takes the first for a `Network`.
        seed: The seed of any Fourier features' frequencies, on which the kernel is conditional.

    >>> kernel = pinntk.infinite_kernel(pinntk.Network(depth=1, activation="erf"))
    >>> kernel.matrix(pinntk.functionals(lambda u, x: u(x), [0.0, 2.0])).shape
    (2, 2)
    """
    if kind not in ("ntk", "nngp"):
        raise InputError(f"kind: expected ntk or nngp, not {kind!r}")
    if engine not in ENGINES:
        raise InputError(f"engine: expected one of {', '.join(ENGINES)}, not {engine!r}")
    if not isinstance(network, Network | SeveralNetworks):
        if engine == "taylor":
            raise InputError("engine: a stax model needs the neural-tangents engine")
        function = network[2] if isinstance(network, tuple) and len(network) == 3 else network
        if not callable(function):
            raise InputError(
                "network: expected a Network, a stax model or its kernel_fn, "
                f"not {type(network).__name__}"
            )
        return StaxKernel(None, function, kind, None)
    design = network.design if isinstance(network, Network) else network
    of_chain = stax_kernel if engine == "neural-tangents" else _taylor_kernel
    return _composed(design.wide(domain, fields, seed, kind), lambda chain: of_chain(chain, kind))


def _composed(wide: Wide, of_chain: Callable[[Chain], Kernel]) -> Kernel:
    """The kernel of a `wide` network, from those of the chains of layers that it is made of."""
    match wide:
        case Product(chains):
            return separable_kernel([of_chain(chain) for chain in chains])
        case Patches(chain, cover):
            return PatchKernel(of_chain(chain), all_placed(cover))
        case Blocks(networks, roles, pieces):
            each = tuple(_composed(one, of_chain) for one in networks)
            return BlockKernel(each, roles, all_placed(pieces))
    return of_chain(wide)


def _taylor_kernel(chain: Chain, kind: str) -> TaylorKernel:
    dual(chain.activation, float_type())  # which raises if this precision cannot give it
    skips = any(layer.skip for layer in chain.layers)
    parts = chain.embedding, layer_table(chain.layers), chain.activation, kind, skips
    return GatedKernel(*parts, chain.gate) if chain.gate else TaylorKernel(*parts)
