"""The kernel that a `[kernel]` table describes."""

import functools
import operator
from typing import Any

import jax.numpy as jnp

from pinntk.errors import InputError, located
from pinntk.kernels import classical
from pinntk.kernels.base import Kernel
from pinntk.kernels.description import CLASSICAL, Prior
from pinntk.kernels.infinite import infinite_kernel
from pinntk.kernels.scaled import Scaled
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds


def prior_kernel(
    prior: Prior, network: Any, bounds: Bounds, fields: int, engine: str = "auto", seed: int = 0
) -> Kernel:
    """Build the kernel of `prior`. Only "nngp" and "ntk" read `network` and `engine`."""
    if prior.from_network:
        network = Network() if network is None else network
        kernel = infinite_kernel(network, bounds, fields, kind=prior.name, engine=engine, seed=seed)
        return _scaled(kernel, prior)
    if engine != "auto":
        name = prior.name if prior.function is None else "a Python function"
        raise InputError(f"engine: {engine!r} applies to a network's kernel, not to {name}")
    with located("kernel"):
        return _classical(prior, list(bounds), seed)


def _classical(prior: Prior, coordinates: list[str], seed: int) -> Kernel:
    if prior.function is not None:
        own = prior.function
        return _scaled(own if isinstance(own, Kernel) else classical.Function(own), prior)
    if prior.parts:
        parts = [_classical(part, coordinates, seed + i) for i, part in enumerate(prior.parts)]
        if not all(isinstance(part, classical.Classical) for part in parts):
            raise InputError(f"the parts of a {prior.name} must be classical kernels or functions")
        return functools.reduce(operator.add if prior.name == "sum" else operator.mul, parts)
    name, keys = CLASSICAL[prior.name]
    values = {key: getattr(prior, key) for key in keys}
    for key in sorted({"lengthscale", "period"} & set(keys)):
        if len(values[key]) not in (1, len(coordinates)):
            raise InputError(
                f"{key} has {len(values[key])} numbers; give one, or one for each of the "
                f"coordinates {', '.join(coordinates)}"
            )
        values[key] = jnp.asarray(values[key]) if len(values[key]) > 1 else values[key][0]
    if prior.name == "random_fourier":
        values["seed"] = seed
    return getattr(classical, name)(**values)


def _scaled(kernel: Kernel, prior: Prior) -> Kernel:
    if prior.variance == 1:
        return kernel
    if isinstance(kernel, classical.Classical):
        return kernel * prior.variance
    return Scaled(kernel, prior.variance)
