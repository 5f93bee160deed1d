"""DeepXDE's JAX back end. Its operators are JAX code, so they are called as they are."""

import dataclasses
from collections.abc import Callable
from typing import Any

import deepxde
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.errors import InputError
from pinntk.interop.optax_state import facts_of_transformation
from pinntk.interop.optimizer_facts import OptimizerFacts
from pinntk.operators.foreign import COUPLED_POINTS
from pinntk.util.precision import float_type

HAS_SECOND_ORDER = False
_PROBED_POINTS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class _Apply:
    """The `apply` of a DeepXDE network. It holds lists, so it is compared by its identity."""

    net: Any
    transforms: tuple[Any, Any]

    def __call__(self, params: Any, x: Array) -> Array:
        return self.net.apply(params, x)  # type: ignore[no-any-return]

    def __hash__(self) -> int:
        return id(self.net)

    def __eq__(self, other: object) -> bool:
        same_net = isinstance(other, _Apply) and other.net is self.net
        return same_net and other.transforms == self.transforms  # type: ignore[attr-defined]


def network(model: Any) -> Any:
    net = model.net
    return _Apply(net, (net._input_transform, net._output_transform)), model.params[0]


def outputs(model: Any) -> int:
    return int(jax.eval_shape(model.net.apply, model.params[0], model.data.train_x[:2]).shape[1])


def unknowns(model: Any) -> list[float]:
    return [float(np.reshape(value, ())) for value in model.params[1]]


def losses(model: Any) -> np.ndarray:
    data = model.data
    return np.array(model.outputs_losses_train(model.params, data.train_x, data.train_y)[1], float)


def optimizer_facts(model: Any, names: list[str]) -> OptimizerFacts:
    """What is known of the model's optimiser. `names` are those of its trainable variables."""
    facts = facts_of_transformation(model.opt, model.opt_state, model.train_state.step)
    if facts.moments is None:
        return facts
    # The state lists the network's parameters first, and then the variables.
    squares, count = facts.moments.squares, len(jax.tree.leaves(model.params[0]))
    unknowns = {name: square.item() for name, square in zip(names, squares[count:], strict=True)}
    moments = facts.moments._replace(squares=squares[:count], unknowns=unknowns)
    return dataclasses.replace(facts, moments=moments)


def optimizer_code(
    model: Any, present: float | None, rate: float | None, cosine_steps: int | None
) -> tuple[list[str], str]:
    """The statements to run first, and the arguments of `compile` that state the optimiser.

    They keep the user's, but for a new largest step `rate`, or a cosine decay over so many steps.
    `present` is the largest step so far. DeepXDE keeps a decay only inside `model.opt`.
    """
    scheduled = facts_of_transformation(model.opt, model.opt_state, 0).scheduled
    if isinstance(model.opt_name, str) and present and (cosine_steps or not scheduled):
        decay = f', decay=("cosine", {cosine_steps}, 0)' if cosine_steps else ""
        return [], f'"{model.opt_name}", lr={rate or present}{decay}'
    chain = ["model.opt"]
    if rate and present:
        chain.append(f"optax.scale({rate / present:.7g})")
    elif rate:  # the step of an unknown optimiser cannot be read, so it is made anew
        return [], f'"{model.opt_name if isinstance(model.opt_name, str) else "adam"}", lr={rate}'
    if cosine_steps:
        chain.append(f"optax.scale_by_schedule(optax.cosine_decay_schedule(1.0, {cosine_steps}))")
    return [], f"optax.chain({', '.join(chain)})" if chain[1:] else "model.opt"


def assign(variable: str, value: float) -> str:
    """The code that gives a variable this value."""
    return f"{variable}.value = {float(value)}"


def row(numbers: list[float]) -> str:
    """The code for a row of numbers that can be combined with the outputs `y`."""
    return f"np.array({numbers})"


def stated_values(model: Any, function: Callable[..., Any], points: np.ndarray) -> np.ndarray:
    """The right side of a condition, from the user's `function` of the points."""
    return as_constant(model, function(points))


def as_constant(model: Any, values: Any) -> np.ndarray:
    return np.asarray(values, np.float64)


def equations(model: Any, names: list[str], fields: int) -> list[Callable[..., Any]]:
    """The model's `pde` as one operator for each of its equations."""

    def pde(u: Any, points: Array, known: Any) -> list[Array]:
        def at(y: Array) -> Array:
            return jnp.atleast_1d(u(y)) if y.ndim == 1 else jax.vmap(at)(y)

        more = {"unknowns": [known[name] for name in names]} if names else {}
        try:
            found = model.data.pde(points, (at(points), at), **more)
        finally:
            deepxde.grad.clear()
        return list(found) if isinstance(found, list | tuple) else [found]

    def one(number: int) -> Callable[..., Any]:
        def equation(u: Any, x: Array, unknowns: Any) -> Array:
            return pde(u, x[None], unknowns)[number]

        return equation

    points = jnp.asarray(model.data.train_x_all[-_PROBED_POINTS:], float_type())
    low, side = points.min(axis=0), float(jnp.ptp(points, axis=0).max()) or 1.0

    def trial(x: Array) -> Array:
        return jnp.exp(jnp.mean(x - low) / side) + jnp.arange(fields)

    known = dict.fromkeys(names, 1.0)
    together, alone = pde(trial, points, known), pde(trial, points[:1], known)
    for every, first in zip(together, alone, strict=True):
        if jnp.ndim(every) == 0 or not np.allclose(every[:1], first, rtol=1e-6, equal_nan=True):
            raise InputError(f"model: {COUPLED_POINTS}")
    return [one(number) for number in range(len(together))]


def condition(model: Any, names: list[str], fields: int, f: Any, points: np.ndarray) -> Any:
    raise InputError("on the JAX back end it is not supported")
