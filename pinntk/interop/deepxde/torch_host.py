"""Runs a user's PyTorch function in float64 on the processor, whatever its own tensors are.

Its constants may be in float32, or on a device that has no float64, as Apple's `mps` is.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import torch

from pinntk.errors import InputError
from pinntk.networks.adapters.torch_calls import name_of

_DESCRIPTIONS = ("device", "dtype", "shape", "size", "ndim", "dim")
_MOVES = ("cuda", "to")


class _OnHost(torch.overrides.TorchFunctionMode):
    """A PyTorch mode that widens every call to float64, and refuses the `forbidden` tensors."""

    def __init__(self, forbidden: dict[int, str]) -> None:
        super().__init__()
        self._forbidden = forbidden

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, in_place = name_of(func)
        if name in _DESCRIPTIONS:
            return func(*args, **(kwargs or {}))
        given = jax.tree.leaves((args, kwargs))
        if used := [self._forbidden[id(a)] for a in given if id(a) in self._forbidden]:
            raise InputError(
                f"model: a residual uses {used[0]} itself, by calling the network or by reading "
                "that parameter. It may use only the outputs that it is given, and their "
                "derivatives at the same point. Make a trained coefficient a dde.Variable"
            )
        if name not in _MOVES and not kwargs and all(map(_is_wide, given)):
            return func(*args) if in_place else _widened(func(*args))
        if name == "cuda":
            return _widened(args[0])
        moved, named = jax.tree.map(_widened, (args, kwargs or {}))
        if name == "to":
            moved = ["cpu" if isinstance(a, str | torch.device) else a for a in moved]
        if named.get("device") is not None:
            named["device"] = "cpu"
        if in_place and args:
            return func(args[0], *moved[1:], **named)
        return _widened(func(*moved, **named))


def _is_wide(value: Any) -> bool:
    return not isinstance(value, torch.Tensor) or (value.is_cpu and value.dtype == torch.float64)


def _widened(value: Any) -> Any:
    if _is_wide(value):
        return value
    value = value.cpu()
    return value.double() if value.is_floating_point() else value


@contextlib.contextmanager
def on_host(model: Any) -> Iterator[None]:
    """A context that runs the user's code in float64, and refuses any use of `model`'s weights."""
    forbidden = {
        id(parameter): "a trained tensor that is not in external_trainable_variables"
        for group in model.opt.param_groups
        for parameter in group["params"]
    }
    for name, parameter in model.net.named_parameters():
        forbidden[id(parameter)] = f"the network's parameter {name}"
    constants = [p for p in model.net.parameters() if not p.requires_grad]
    for tensor in [*constants, *model.external_trainable_variables]:
        forbidden.pop(id(tensor), None)
    with torch.device("cpu"), _OnHost(forbidden):
        yield
