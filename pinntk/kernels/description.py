"""The `[kernel]` table, and the kernel that it describes."""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import jax.numpy as jnp
import pydantic

from pinntk import limits
from pinntk.errors import InputError, located
from pinntk.kernels import classical
from pinntk.kernels.base import Kernel
from pinntk.kernels.infinite import infinite_kernel
from pinntk.kernels.scaled import Scaled
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds
from pinntk.settings import Integer, OneOrMore, Positive, Real, Settings

_CLASSES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "squared_exponential": (classical.SquaredExponential, ("variance", "lengthscale")),
    "matern": (classical.Matern, ("variance", "lengthscale", "nu")),
    "periodic": (classical.Periodic, ("variance", "lengthscale", "period")),
    "polynomial": (classical.Polynomial, ("variance", "lengthscale", "offset", "degree")),
    "random_fourier": (classical.RandomFourier, ("variance", "lengthscale", "features")),
}
_KEYS = {name: keys for name, (_, keys) in _CLASSES.items()}
_KEYS |= {"sum": ("parts",), "product": ("parts",), "nngp": ("variance",), "ntk": ("variance",)}
_PROCESS_KEYS = ("mean", "fit", "steps", "rate")

Scales = Annotated[tuple[Positive, ...], OneOrMore, pydantic.Field(min_length=1)]


class Prior(Settings):
    """A base kernel and the mean of its Gaussian process.

    From Python, `function` stands in for `name`: a `Kernel`, or any function k(x, y). `mean` is a
    number, a formula, a table of them by field, or a JAX function of the point. With `fit`, the
    hyperparameters are the start of `steps` Adam steps of size `rate` on their logarithms.
    """

    name: Literal[
        "squared_exponential",
        "matern",
        "periodic",
        "polynomial",
        "random_fourier",
        "sum",
        "product",
        "nngp",
        "ntk",
    ] = "squared_exponential"
    function: Any = None
    variance: Positive = 1.0
    lengthscale: Scales = (1.0,)
    nu: Real = 2.5
    period: Scales = (1.0,)
    degree: Integer = pydantic.Field(default=2, ge=1, le=limits.EXPONENT)
    offset: Real = pydantic.Field(default=1.0, ge=0)
    features: Integer = pydantic.Field(default=256, ge=1, le=limits.WIDTH)
    parts: tuple["Prior", ...] = ()
    mean: Any = 0.0
    fit: bool = False
    steps: Integer = pydantic.Field(default=500, ge=1, le=limits.STEPS)
    rate: Positive = 0.1

    @property
    def from_network(self) -> bool:
        """Whether this is an infinite-width kernel, which reads `[network]`."""
        return self.name in ("nngp", "ntk")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _bare_function(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("function") is not None:
            return {k: v for k, v in given.items() if k != "name" or v is not None}  # as dumped
        return {"function": given} if isinstance(given, Kernel) or callable(given) else given

    @pydantic.field_serializer("name")
    def _dumped_name(self, name: str) -> str | None:
        return name if self.function is None else None

    @pydantic.field_validator("function")
    @classmethod
    def _is_kernel(cls, function: Any) -> Any:
        if not (function is None or isinstance(function, Kernel) or callable(function)):
            raise ValueError("expected a Kernel or a function k(x, y), given from Python")
        return function

    @pydantic.field_validator("nu")
    @classmethod
    def _is_half_integer(cls, nu: float) -> float:
        if nu not in classical.MATERN_ORDERS:
            raise ValueError(f"expected one of {', '.join(map(str, classical.MATERN_ORDERS))}")
        return nu

    @pydantic.field_validator("mean")
    @classmethod
    def _is_mean(cls, mean: Any) -> Any:
        for part in mean.values() if isinstance(mean, dict) else [mean]:
            if isinstance(part, bool) or not isinstance(part, str | int | float | Callable):  # type: ignore[arg-type]
                raise ValueError("expected a number, a formula, or a table of them by field")
        return mean

    @pydantic.model_validator(mode="after")
    def _uses_its_keys(self) -> Self:
        own = self.function is not None
        used = ("variance",) if own else ("name", *_KEYS[self.name])
        if unused := sorted(self._given() - {*used, *_PROCESS_KEYS, "function"}):
            raise ValueError(
                f"{'a kernel function' if own else self.name} does not use {', '.join(unused)}; "
                f"it takes {', '.join(key for key in used if key != 'name')}"
            )
        if "parts" in used and len(self.parts) < 2:
            raise ValueError(f"a {self.name} needs parts, a list of two or more kernel tables")
        for part in self.parts:
            if misplaced := sorted(part._given() & set(_PROCESS_KEYS)):
                raise ValueError(f"{misplaced[0]} belongs to the whole kernel, not to a part")
            if part.from_network:
                raise ValueError(f"{part.name} cannot be part of a {self.name}")
        return self

    def _given(self) -> set[str]:
        """Keys that are not at their defaults, so that a dumped table can be read back."""
        fields = type(self).model_fields
        return {key for key in self.model_fields_set if getattr(self, key) != fields[key].default}


def prior_kernel(
    prior: Prior, network: Any, bounds: Bounds, fields: int, engine: str = "auto", seed: int = 0
) -> Kernel:
    """The kernel of `prior`. Only "nngp" and "ntk" read `network` and `engine`."""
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
    kind, keys = _CLASSES[prior.name]
    values = {key: getattr(prior, key) for key in keys}
    for key in sorted({"lengthscale", "period"} & set(keys)):
        if len(values[key]) not in (1, len(coordinates)):
            raise InputError(
                f"{key} has {len(values[key])} numbers; give one, or one for each of the "
                f"coordinates {', '.join(coordinates)}"
            )
        values[key] = jnp.asarray(values[key]) if values[key][1:] else values[key][0]
    return kind(**values, **({"seed": seed} if prior.name == "random_fourier" else {}))


def _scaled(kernel: Kernel, prior: Prior) -> Kernel:
    if prior.variance == 1:
        return kernel
    if isinstance(kernel, classical.Classical):
        return kernel * prior.variance
    return Scaled(kernel, prior.variance)
