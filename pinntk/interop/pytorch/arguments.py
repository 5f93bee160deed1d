"""The ways in which a user's PyTorch function may take its points."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch

from pinntk.networks.adapters.arguments import required


@dataclasses.dataclass(frozen=True)
class Form:
    """How points are passed: as one "table", a "tuple" of columns, columns "apart", or "numpy".

    A column has the shape [count] if it `is_flat`, and else [count, 1]. The module comes first,
    unless the function is a method that has it already.
    """

    layout: str = "table"
    is_flat: bool = False
    takes_module: bool = True
    requires_grad: bool = True

    def arguments(self, module: Any, x: torch.Tensor) -> list[Any]:
        """The arguments of a call, with new leaves that hold the points `x`."""
        parts = x.split(1, dim=1) if self.layout in ("tuple", "apart") else [x]
        parts = [(part[:, 0] if self.is_flat else part).clone() for part in parts]
        points: list[Any] = [part.requires_grad_(self.requires_grad) for part in parts]
        if self.layout == "tuple":
            points = [tuple(points)]
        elif self.layout == "numpy":
            points = [points[0].detach().cpu().numpy()]
        return [module, *points] if self.takes_module else points


def likely_forms(function: Any, given: Any, dimension: int) -> Iterator[list[Form]]:
    """Groups of forms to try in turn, for points that were `given` in some way.

    Tensors are first passed as they were given. For other points the shape is open, so both shapes
    of a column are in one group.
    """
    first = given[0] if isinstance(given, tuple | list) else given
    is_tensor = isinstance(first, torch.Tensor)
    was_flat = is_tensor and first.ndim == 1
    for takes_module in (True, False):
        layouts = ["table", "numpy"] if isinstance(given, np.ndarray) else ["table"]
        if required(function) > 1 + takes_module:
            layouts = ["apart"]
        elif is_tensor and first is not given:
            layouts = ["tuple", "table"]
        for layout in layouts:
            may_be_flat = layout in ("tuple", "apart") or dimension == 1
            shapes = (was_flat, not was_flat) if may_be_flat else (False,)
            pairs = itertools.product(shapes, (True, False))
            forms = [Form(layout, flat, takes_module, grad) for flat, grad in pairs]
            yield from ([one] for one in forms) if is_tensor else [forms]


def holding(function: Callable[..., Any], given: Any) -> Callable[..., Any]:
    """A function that holds what was `given` as its points, though that is no table of them.

    It may be the free coordinate of a condition alone, or points together with their data.
    """

    def copied(part: Any) -> Any:
        if not isinstance(part, torch.Tensor):
            return part
        return part.detach().clone().requires_grad_(part.requires_grad)

    @functools.wraps(function, assigned=("__name__",))
    def term(module: Any, _: Any) -> Any:
        own = jax.tree.map(copied, given)
        is_spread = isinstance(own, tuple | list) and required(function) == 1 + len(own)
        return function(module, *own) if is_spread else function(module, own)

    del term.__wrapped__  # whose signature it does not have
    return term


def tensors_in(given: Any) -> list[torch.Tensor]:
    """The tensors among a user's points."""
    return [part for part in jax.tree.leaves(given) if isinstance(part, torch.Tensor)]
