"""A DeepXDE model as the place into which trained weights and variables are written."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import deepxde
import numpy as np

from pinntk.errors import InputError
from pinntk.interop.deepxde import on_jax
from pinntk.interop.destination import (
    Arrays,
    Destination,
    JaxDestination,
    another_shape,
    like,
    rounded_like,
)
from pinntk.networks.embedding import Bounds
from pinntk.networks.model import Model


def variables_of(model: Any, unknowns: Mapping[str, float], is_expected: bool) -> dict[str, Any]:
    """The model's trainable variables by their names C1, C2, …, if those are the `unknowns`.

    Otherwise there are none, and the model is refused if a match `is_expected`.
    """
    variables = {f"C{k}": one for k, one in enumerate(model.external_trainable_variables, 1)}
    if variables.keys() == unknowns.keys():
        return variables
    if is_expected:
        raise another_shape(
            f"it is compiled with {len(variables)} external_trainable_variables, and the result "
            f"has {len(unknowns)}"
        )
    return {}


@dataclasses.dataclass(frozen=True)
class OnJaxDestination(Destination):
    """A DeepXDE model on JAX, with the `values` that its variables are to get, in their order."""

    model: Any
    values: Mapping[str, float]

    def __post_init__(self) -> None:
        if (name := deepxde.backend.backend_name) != "jax":
            raise InputError(
                f"model: DeepXDE's back end is {name}; set DDE_BACKEND to pytorch or jax"
            )
        if self.model.params is None:
            raise InputError("model: call its compile(...) first, which gives it its weights")

    def network(self, arrays: Arrays, bounds: Bounds, fields: int) -> Model:
        for (name, value), old in zip(self.values.items(), self.model.params[1], strict=False):
            rounded_like(old, value, name)
        return JaxDestination(on_jax.network(self.model)).network(arrays, bounds, fields)

    def write(self, network: Model) -> Any:
        model = self.model
        _, weights = JaxDestination(on_jax.network(model)).write(network)
        held = list(model.params[1])
        for number, value in enumerate(self.values.values()):
            held[number] = like(held[number], np.full(held[number].shape, value))
            model.external_trainable_variables[number].value = held[number]
        # DeepXDE predicts with the network's own copy, and trains the model's.
        model.net.params, model.params = weights, [weights, held]
        return model
