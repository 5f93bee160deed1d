"""A user's function `term(module, points)`, run as it is written or on stand-in fields."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from pinntk.errors import InputError, cause_of
from pinntk.interop.pytorch.arguments import Form, likely_forms
from pinntk.interop.pytorch.code import Code, as_rows, leaf
from pinntk.interop.pytorch.host import Host
from pinntk.interop.pytorch.module_stand_in import ModuleStandIn
from pinntk.interop.pytorch.stand_in import Monomials, StandIn
from pinntk.interop.variables import Variable
from pinntk.networks.adapters.pytorch import untouched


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

        Among forms that are equally likely, the one with the fewest residuals is taken, since a
        wrong one can only add some by broadcasting.
        """
        failures = []
        for forms in likely_forms(function, given, points.shape[1]):
            counts = {}
            for form in forms:
                try:
                    counts[form] = len(cls(function, form, network).as_written(points))
                except Exception as error:  # the user's code, so any kind
                    failures.append(cause_of(error))
            if counts:
                return cls(function, min(counts, key=counts.__getitem__), network)
        raise InputError(f"it cannot be called on its points: {failures[0]}")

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
            return as_rows(self.function(*self.form.arguments(module, x)), len(points))

    def rows(self, points: np.ndarray, fields: StandIn, host: Host) -> torch.Tensor:
        with host.alone(), untouched(self.network.module):
            return super().rows(points, fields, host)

    def residuals(self, points: np.ndarray, fields: StandIn, host: Host) -> Any:
        with host.paused():
            arguments = self.form.arguments(self.network.module, leaf(points, requires_grad=False))
        with self.network.giving(fields, host):
            return self.function(*arguments)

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
