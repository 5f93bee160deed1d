"""The trained constants that a user's PyTorch terms read, found by watching the terms run."""

import functools
import inspect
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from pinntk.errors import InputError
from pinntk.interop.pytorch.term import Term
from pinntk.interop.variables import Variable
from pinntk.operators.syntax import is_name

_MOST_ENTRIES = 32
_SEARCHED_DEPTH = 4  # of the closures and attributes in which a tensor's name is sought


def trained_by(term: Term, points: np.ndarray, fields: int, given: list[Any]) -> list[torch.Tensor]:
    """The tensors that are the unknowns of a term. `given` are those that hold the user's points.

    They outlive a call, and require a gradient. So do points, which are told by their number, or
    by their moving the place where the module is called.
    """
    sites, first = term.watched(points, fields)
    second = term.watched(points, fields)[1]
    found = []
    for key, tensor in first.items():
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        if key not in second or any(tensor is one for one in given):
            continue
        if is_parameter or tensor.numel() <= _MOST_ENTRIES:
            found.append(tensor)
    if sum(one.numel() for one in found if isinstance(one, torch.nn.Parameter)) > _MOST_ENTRIES:
        raise InputError(
            f"it trains more than {_MOST_ENTRIES} numbers beside the module, as a second network "
            "or a weight for each point does. Let one module return all the fields"
        )

    def moves_the_points(tensor: torch.Tensor) -> bool:
        moved = (tensor.detach().cpu().double() * 1.01 + 0.01).requires_grad_()
        return not np.array_equal(term.watched(points, fields, {id(tensor): moved})[0], sites)

    places = list(filter(moves_the_points, found))
    if any(isinstance(tensor, torch.nn.Parameter) for tensor in places):
        raise InputError("a trained parameter decides where it calls the module")
    return [tensor for tensor in found if not any(tensor is one for one in places)]


def named(
    tensors: list[torch.Tensor], module: Any, functions: list[Any], taken: Collection[str]
) -> dict[str, Variable]:
    """Each entry of the `tensors` as an unknown, under the name that the user's code has for it."""
    paths = {id(parameter): path for path, parameter in module.named_parameters()}
    distinct = list({id(tensor): tensor for tensor in tensors}.values())
    names = _names_near(functions) if {*map(id, distinct)} - paths.keys() else {}
    found: dict[str, Variable] = {}
    for number, tensor in enumerate(distinct, 1):
        path = paths.get(id(tensor))
        name = path.replace(".", "_") if path else names.get(id(tensor), "")
        entries = [name] if tensor.numel() == 1 else [f"{name}_{k}" for k in range(tensor.numel())]
        if not is_name(name) or any(entry in taken or entry in found for entry in entries):
            entries = [f"C{number}{entry.removeprefix(name)}" for entry in entries]
        found |= {entry: Variable(tensor, k, path) for k, entry in enumerate(entries)}
    return found


def _names_near(functions: list[Any]) -> dict[int, str]:
    """The name of each tensor that these functions can reach, by its id. The nearest name wins."""
    names: dict[int, str] = {}
    level, seen = functions, set(map(id, functions))
    for _ in range(_SEARCHED_DEPTH):
        parts = [pair for holder in level for pair in _parts_of(holder) if id(pair[1]) not in seen]
        seen |= {id(part) for _, part in parts}
        names |= {id(part): name for name, part in reversed(parts) if torch.is_tensor(part)}
        level = [part for _, part in parts if not torch.is_tensor(part)]
    return names


def _parts_of(holder: Any) -> Iterator[tuple[str, Any]]:
    """What a function or an object holds, by name."""
    if isinstance(holder, functools.partial):
        yield from [("", holder.func), *holder.keywords.items()]
    elif inspect.ismethod(holder):
        yield from [("", holder.__self__), ("", holder.__func__)]
    elif inspect.isfunction(holder):
        reached = inspect.getclosurevars(holder)
        yield from [*reached.nonlocals.items(), *reached.globals.items()]
        yield from [pair for pair in holder.__globals__.items() if torch.is_tensor(pair[1])]
    elif isinstance(holder, torch.nn.Module):
        yield from [(path.replace(".", "_"), p) for path, p in holder.named_parameters()]
    elif isinstance(holder, Mapping):
        yield from [(key, value) for key, value in holder.items() if isinstance(key, str)]
    elif not (inspect.ismodule(holder) or inspect.isclass(holder)):
        yield from getattr(holder, "__dict__", {}).items()
