"""The model that a result keeps."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from pinntk.errors import InputError
from pinntk.networks.model import Model
from pinntk.util.devices import is_traced
from pinntk.util.precision import computing, float_type, full_precision_products


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedModel(Model):
    """A trained network as a JAX function of the coordinates, with the study's ansatz applied.

    `network` is the model without the ansatz, and `step` is how many steps it has been trained.
    """

    network: Model
    unknowns: dict[str, float]
    optimizer_state: Any
    step: int
    coordinates: tuple[str, ...]
    precision: str

    __hash__ = object.__hash__  # so that `jit` takes it

    def __call__(self, x: ArrayLike) -> Array:
        """The fields at one point or at several. Under `jit` it computes in JAX's own precision."""
        with contextlib.nullcontext() if is_traced(x) else computing(self.precision):
            x = jnp.atleast_1d(jnp.asarray(x, float_type()))
            if x.ndim > 2 or x.shape[-1] != len(self.coordinates):
                names = ", ".join(self.coordinates)
                raise InputError(
                    f"model: expected [{names}] or a list of such, not shape {x.shape}"
                )
            with full_precision_products():
                model = jax.tree.map(jnp.asarray, Model(self.params, self.frozen, self.apply))
                return jnp.vectorize(model, signature="(d)->(f)")(x)

    def __repr__(self) -> str:
        return f"<model of {self.size:,} parameters, after {self.step:,} steps>"


@dataclasses.dataclass(frozen=True)
class Constrained:
    """The `apply` of a network whose outputs go through `ansatz(x, outputs)`."""

    inner: Callable[[Any, Any, Array], Array]
    ansatz: Callable[[Array, Array], Array]
    batched: bool = False

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        return self.ansatz(x, jnp.ravel(self.inner(params, frozen, x)))
