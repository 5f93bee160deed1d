"""A user's function `term(module, points)`, and the form in which it takes its points."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import torch

from pinntk.errors import InputError, cause_of
from pinntk.interop.pytorch.code import Code, as_rows, leaf
from pinntk.interop.pytorch.host import Host
from pinntk.interop.pytorch.module_stand_in import ModuleStandIn
from pinntk.interop.pytorch.stand_in import Monomials, StandIn
from pinntk.interop.variables import Variable
from pinntk.networks.adapters.arguments import required
from pinntk.networks.adapters.pytorch import untouched


@dataclasses.dataclass(frozen=True)
class Form:
    """How points are passed: as one "table", as a "tuple" of columns, or as columns "apart".

    A column has the shape [count] if it `is_flat`, and else [count, 1].
    """

    layout: str
    is_flat: bool
    requires_grad: bool

    def arguments(self, x: torch.Tensor) -> list[Any]:
        """New leaves with the points `x`, as the arguments that follow the module."""
        parts = [x] if self.layout == "table" else x.split(1, dim=1)
        parts = [(part[:, 0] if self.is_flat else part).clone() for part in parts]
        leaves = [part.requires_grad_(self.requires_grad) for part in parts]
        return [tuple(leaves)] if self.layout == "tuple" else leaves


@dataclasses.dataclass(frozen=True)
class Term(Code):
    """The user's `function`, which takes its points in this `form`, and calls the `network`."""

    function: Callable[..., Any]
    form: Form
    network: ModuleStandIn
    variables: Mapping[str, Variable] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, function: Any, network: ModuleStandIn, points: np.ndarray, given: Any) -> "Term":
        """Finds the form by trial. `given` are the `points` as the user wrote them.

        Tensors are passed as they were given if that works. Otherwise the form with the fewest
        residuals is taken, since a wrong one can only add some by broadcasting.
        """
        first = given[0] if isinstance(given, tuple | list) else given
        is_tensor = isinstance(first, torch.Tensor)
        was_flat = is_tensor and first.ndim == 1
        layouts = ["table"]
        if required(function) > 2:
            layouts = ["apart"]
        elif is_tensor and first is not given:
            layouts = ["tuple", "table"]
        found, failures = {}, []
        for layout, is_flat in itertools.product(layouts, (was_flat, not was_flat)):
            if layout == "table" and is_flat and points.shape[1] > 1:
                continue
            for requires_grad in (True, False):
                term = cls(function, Form(layout, is_flat, requires_grad), network)
                try:
                    found[term.form] = len(term.as_written(points))
                    break
                except Exception as error:  # the user's code, so any kind
                    failures.append(cause_of(error))
            if found and is_tensor:
                break
        if not found:
            raise InputError(f"it cannot be called on its points: {failures[0]}")
        return cls(function, min(found, key=found.__getitem__), network)

    @property
    def name(self) -> str:  # type: ignore[override]
        return getattr(self.function, "__name__", "function")

    @property
    def widens(self) -> bool:  # type: ignore[override]
        return bool(self.network.weights[0].dtype != torch.float64)

    @property
    def forbidden(self) -> dict[int, str]:  # type: ignore[override]
        weights = set(map(id, self.network.weights))
        return {
            id(weight): f"it uses the network's parameter {path} other than by calling the module. "
            "Let it take the fields from module(points) alone, and leave out any penalty on weights"
            for path, weight in self.network.module.named_parameters()
            if id(weight) in weights
        }

    def as_written(self, points: np.ndarray) -> torch.Tensor:
        """The rows that PyTorch itself computes, with the module in its own type and place."""
        module, x = self.network.module, self.network.weights[0].new_tensor(points)
        with untouched(module):
            return as_rows(self.function(module, *self.form.arguments(x)), len(points))

    def rows(self, points: np.ndarray, fields: StandIn, host: Host) -> torch.Tensor:
        with host.alone(), untouched(self.network.module):
            return super().rows(points, fields, host)

    def residuals(self, points: np.ndarray, fields: StandIn, host: Host) -> Any:
        with host.paused():
            arguments = self.form.arguments(leaf(points, requires_grad=False))
        with self.network.giving(fields, host):
            return self.function(self.network.module, *arguments)

    def watched(
        self, points: np.ndarray, fields: int, replaced: Mapping[int, Any] | None = None
    ) -> tuple[np.ndarray, dict[int, torch.Tensor]]:
        """The points at which it calls the module, and the trainable tensors that it uses."""
        calls = [np.empty((0, points.shape[1]))]

        def record(called_at: np.ndarray) -> np.ndarray:
            calls.append(called_at.copy())
            return np.zeros(len(called_at), np.int64)

        level = Monomials(((0,) * points.shape[1],))
        host = Host(self.forbidden, replaced or {}, self.widens)
        self.rows(points, StandIn(leaf(np.full((1, fields, 1), 0.7)), level, record), host)
        return np.concatenate(calls), host.trainable


def tensors_in(given: Any) -> list[torch.Tensor]:
    """The tensors among a user's points."""
    return [part for part in jax.tree.leaves(given) if isinstance(part, torch.Tensor)]
