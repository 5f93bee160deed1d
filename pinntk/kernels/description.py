"""The `[kernel]` table of a study, which describes a kernel and a Gaussian process's mean."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import pydantic

from pinntk.util import limits
from pinntk.util.settings import Integer, OneOrMore, Positive, Real, Settings

MATERN_ORDERS = (0.5, 1.5, 2.5, 3.5, 4.5)
CLASSICAL: dict[str, tuple[str, tuple[str, ...]]] = {
    "squared_exponential": ("SquaredExponential", ("variance", "lengthscale")),
    "matern": ("Matern", ("variance", "lengthscale", "nu")),
    "periodic": ("Periodic", ("variance", "lengthscale", "period")),
    "polynomial": ("Polynomial", ("variance", "lengthscale", "offset", "degree")),
    "random_fourier": ("RandomFourier", ("variance", "lengthscale", "features")),
}
_KEYS = {name: keys for name, (_, keys) in CLASSICAL.items()}
_KEYS |= {"sum": ("parts",), "product": ("parts",), "nngp": ("variance",), "ntk": ("variance",)}
_PROCESS_KEYS = ("mean", "fit", "steps", "rate")

Scales = Annotated[tuple[Positive, ...], OneOrMore, pydantic.Field(min_length=1)]


def _is_kernel(given: Any) -> bool:
    if isinstance(given, dict | str):  # as in a study file, which is read without JAX
        return False
    from pinntk.kernels.base import Kernel

    return isinstance(given, Kernel) or callable(given)


class Prior(Settings):
    """The `[kernel]` table of a study: a base kernel, and the mean of its Gaussian process.

    Args:
        name: A classical kernel, a "sum" or "product" of `parts`, or the infinite-width "nngp" or
            "ntk" of the study's network.
        function: A kernel object or any function k(x, y), in place of `name`.
        variance, lengthscale, nu, period, degree, offset, features: The hyperparameters, as in
            `SquaredExponential`, `Matern`, `Periodic`, `Polynomial` and `RandomFourier`.
        parts: Two or more kernels, for a sum or a product.
        mean: A number, a formula, a table of them by field, or a JAX function of the point.
        fit: Whether to `fit` the hyperparameters, by `steps` Adam steps of size `rate`.

    >>> pinntk.Prior(name="matern", nu=3.5, lengthscale=0.2).lengthscale
    (0.2,)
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
        return {"function": given} if _is_kernel(given) else given

    @pydantic.field_serializer("name")
    def _dumped_name(self, name: str) -> str | None:
        return name if self.function is None else None

    @pydantic.field_validator("function")
    @classmethod
    def _is_function(cls, function: Any) -> Any:
        if not (function is None or _is_kernel(function)):
            raise ValueError("expected a Kernel or a function k(x, y), given from Python")
        return function

    @pydantic.field_validator("nu")
    @classmethod
    def _is_half_integer(cls, nu: float) -> float:
        if nu not in MATERN_ORDERS:
            raise ValueError(f"expected one of {', '.join(map(str, MATERN_ORDERS))}")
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
        unused = sorted(self._given() - {*used, *_PROCESS_KEYS, "function"})
        if unused:
            raise ValueError(
                f"{'a kernel function' if own else self.name} does not use {', '.join(unused)}; "
                f"it takes {', '.join(key for key in used if key != 'name')}"
            )
        if "parts" in used and len(self.parts) < 2:
            raise ValueError(f"a {self.name} needs parts, a list of two or more kernel tables")
        for part in self.parts:
            misplaced = sorted(part._given() & set(_PROCESS_KEYS))
            if misplaced:
                raise ValueError(f"{misplaced[0]} belongs to the whole kernel, not to a part")
            if part.from_network:
                raise ValueError(f"{part.name} cannot be part of a {self.name}")
        return self

    def _given(self) -> set[str]:
        """The keys that are not at their defaults. A dumped table sets all, yet must load."""
        fields = type(self).model_fields
        return {key for key in self.model_fields_set if getattr(self, key) != fields[key].default}
