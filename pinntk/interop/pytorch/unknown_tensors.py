"""The entries of a user's PyTorch tensors into which the trained unknowns are written."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from pinntk.errors import InputError, located, suggestion
from pinntk.interop.pytorch.destination import rounded_like
from pinntk.interop.variables import Variable

Places = Mapping[str, Mapping[str, Any]]  # as under "unknown_places" in a summary

_log = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """The `value` that the unknown `name` is to have, with the `variable` that holds it."""

    name: str
    variable: Variable
    value: float

    def require_possible(self) -> None:
        tensor, number = self.variable.tensor, self.variable.number
        if not (isinstance(tensor, torch.Tensor) and tensor.is_floating_point()):
            raise InputError(f"{self.name} needs a floating-point PyTorch tensor")
        if not tensor.is_leaf:
            raise InputError(f"the tensor for {self.name} is computed from another; give that one")
        if number >= tensor.numel():
            raise InputError(
                f"{self.name} is entry {number} of its tensor, and this one has {tensor.numel()}"
            )
        rounded_like(tensor, self.value, self.name)

    def write(self) -> None:
        tensor = self.variable.tensor.detach()
        tensor[np.unravel_index(self.variable.number, tensor.shape)] = self.value


def assignments(
    values: Mapping[str, float],
    places: Places,
    module: Any,
    given: Mapping[str, Any],
    remembered: Mapping[str, Variable],
) -> list[Assignment]:
    """All that is to be written, checked so that the writing cannot fail.

    Args:
        values: the trained unknowns.
        places: where the user's code held them. Those of a study file have no place.
        module: the PyTorch module whose parameters the places may name, or None.
        given: the tensors that the user has named.
        remembered: the tensors from which the unknowns were read, if those are still known.
    """
    found = []
    with located("unknowns"):
        for key, tensor in given.items():
            entries = _entries(key, tensor, values, places)
            found += [Assignment(n, Variable(tensor, k), values[n]) for n, k in entries.items()]
        named = {one.name for one in found}
        for name, place in places.items():
            if place["parameter"] is not None:
                variable = _in_module(name, place, module)
                found.append(Assignment(name, variable, values[name]))
            elif name in remembered and name not in named:
                found.append(Assignment(name, remembered[name], values[name]))
        for one in found:
            one.require_possible()
    return found


def warn_of_unwritten(values: Mapping[str, float], places: Places, done: list[Assignment]) -> None:
    """Gives the value of each unknown for which there was no tensor, and the call that sets it."""
    left = [name for name in places if name not in {one.name for one in done}]
    if not left:
        return
    vectors = {_stem(name, places) for name in places if places[name]["entry"]}
    keys = [stem if (stem := _stem(name, places)) in vectors else name for name in left]
    _log.warning(
        "The weights were written, but not %s, which the model does not hold. To set that too, "
        "call load_into(model, unknowns={%s}).",
        ", ".join(f"{name} = {values[name]!r}" for name in left),
        ", ".join(f'"{key}": tensor' for key in dict.fromkeys(keys)),
    )


def _entries(key: str, tensor: Any, values: Mapping[str, float], places: Places) -> dict[str, int]:
    """The unknowns that the user means by `key`, each with its entry in their `tensor`."""
    if key in values:
        if not isinstance(tensor, torch.Tensor) or tensor.numel() == 1:
            return {key: 0}
        if _stem(key, places) == key:
            raise InputError(f"{key} is one number, and its tensor has {tensor.numel()}")
        return {key: places[key]["entry"]}
    entries = {name: place["entry"] for name, place in places.items() if _stem(name, places) == key}
    if not entries:
        raise InputError(f"the result has no unknown {key!r}{suggestion(key, values)}")
    return entries


def _stem(name: str, places: Places) -> str:
    """The name of the vector that an unknown is an entry of, as k for k_1, or else its own."""
    return name.removesuffix(f"_{places[name]['entry']}") if name in places else name


def _in_module(name: str, place: Mapping[str, Any], module: Any) -> Variable:
    path = place["parameter"]
    parameters = {} if module is None else dict(module.named_parameters(remove_duplicate=False))
    if path not in parameters:
        raise InputError(f"{name} was the model's parameter {path}, which this model does not have")
    return Variable(parameters[path], place["entry"], path)
