"""Infinite-width kernels of a network description or of a user's `stax` model."""

from typing import Any

from pinntk.errors import InputError, NoKernelError
from pinntk.kernels.base import Kernel
from pinntk.kernels.stax_engine import StaxKernel, kernel_function
from pinntk.kernels.taylor.engine import taylor_kernel
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds, embedding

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
    if not isinstance(network, Network):
        if engine == "taylor":
            raise InputError("engine: a stax model needs the neural-tangents engine")
        function = network[2] if isinstance(network, tuple) and len(network) == 3 else network
        if not callable(function):
            raise InputError(
                "network: expected a Network, a stax model or its kernel_fn, "
                f"not {type(network).__name__}"
            )
        return StaxKernel(None, function, kind, None)
    if network.factorized and kind == "ntk":
        raise NoKernelError(
            "there is no infinite-width NTK for a factorized network: each output's scale is one "
            "random number, whose gradient stays random however wide the network is"
        )
    embed = embedding(network, domain, seed)
    if engine == "neural-tangents":
        function = kernel_function(network, embed.size, fields)
        return StaxKernel(embed, function, kind, network.nonlinearity)
    return taylor_kernel(network, embed, fields, kind)
