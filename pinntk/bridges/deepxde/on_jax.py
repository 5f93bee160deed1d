"""DeepXDE's JAX back end. Its operators are JAX code, so they are called as they are."""

import dataclasses
from collections.abc import Callable
from typing import Any

import deepxde
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from pinntk.bridges.subject import Moments
from pinntk.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class _Apply:
    """A DeepXDE network holds lists and its own parameters, so it counts by its identity."""

    net: Any

    def __call__(self, params: Any, x: Array) -> Array:
        return self.net.apply(params, x)  # type: ignore[no-any-return]

    def __hash__(self) -> int:
        return id(self.net)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Apply) and other.net is self.net


def network(model: Any) -> Any:
    return _Apply(model.net), model.params[0]


def outputs(model: Any) -> int:
    return int(jax.eval_shape(model.net.apply, model.params[0], model.data.train_x[:2]).shape[1])


def unknowns(model: Any) -> list[float]:
    return [float(np.reshape(value, ())) for value in model.params[1]]


def losses(model: Any) -> np.ndarray:
    data = model.data
    return np.array(model.outputs_losses_train(model.params, data.train_x, data.train_y)[1], float)


def optimiser(model: Any, names: list[str]) -> tuple[float | None, Moments | None]:
    """Optax keeps no step size in its state."""
    adam = model.opt_state[0]
    if not isinstance(adam, optax.ScaleByAdamState) or not int(adam.count):
        return None, None
    squares: Any = adam.nu
    own = dict(zip(names, squares[1], strict=True))
    return None, Moments(int(adam.count), jax.tree.leaves(squares[0]), own)


def equations(model: Any, names: list[str], fields: int) -> list[Callable[..., Any]]:
    def pde(u: Any, x: Array, known: Any) -> list[Array]:
        def at(y: Array) -> Array:
            return jnp.atleast_1d(u(y)) if y.ndim == 1 else jax.vmap(at)(y)

        more = {"unknowns": [known[name] for name in names]} if names else {}
        try:
            found = model.data.pde(x[None], (at(x[None]), at), **more)
        finally:
            deepxde.grad.clear()
        return list(found) if isinstance(found, list | tuple) else [found]

    def one(number: int) -> Callable[..., Any]:
        def equation(u: Any, x: Array, unknowns: Any) -> Array:
            return pde(u, x, unknowns)[number]

        return equation

    x, known = model.data.train_x_all[0], dict.fromkeys(names, 1.0)
    shapes = jax.eval_shape(lambda y: pde(lambda z: jnp.full(fields, z.sum()), y, known), x)
    return [one(number) for number in range(len(shapes))]


def condition(model: Any, names: list[str], fields: int, f: Any, points: np.ndarray) -> Any:
    raise InputError("on the JAX back end it is not supported")
