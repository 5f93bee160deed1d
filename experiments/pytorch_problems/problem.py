"""The record that describes a PyTorch PINN, and the helpers that its authors share."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@dataclasses.dataclass(frozen=True)
class Problem:
    """A PINN as its author has it: a module, residual functions and their points.

    The loss is Σ weight·mean(r²), where the sum runs over every tensor that a term returns.
    """

    net: nn.Module
    terms: dict[str, Callable[..., Any]]
    points: dict[str, Tensor | tuple[Tensor, ...]]
    domain: dict[str, tuple[float, float]]  # The bounding box, in the order of the inputs.
    solution: Callable[..., np.ndarray]  # It takes one NumPy column for each coordinate.
    steps: int
    learning_rate: float
    fields: tuple[str, ...] = ("u",)
    weights: dict[str, float] = dataclasses.field(default_factory=dict)
    unknowns: dict[str, nn.Parameter] = dataclasses.field(default_factory=dict)
    true_unknowns: dict[str, float] = dataclasses.field(default_factory=dict)
    contains: Callable[[np.ndarray], np.ndarray] | None = None  # For a region that is not a box.
    separate_inputs: bool = False  # Whether the module is called as `net(x, t)`.

    def statement(self) -> dict[str, Any]:
        """The arguments of `pinntk.Residuals`."""
        names = "terms", "points", "domain", "fields", "weights"
        return {name: getattr(self, name) for name in names}

    def trained(self) -> list[nn.Parameter]:
        """The module's weights and the unknowns, each once."""
        return list(dict.fromkeys([*self.net.parameters(), *self.unknowns.values()]))

    def residuals(self, name: str) -> list[Tensor]:
        """The tensors that one term returns at its own points."""
        points = self.points[name]
        arguments = points if isinstance(points, tuple) else (points,)
        returned = self.terms[name](self.net, *arguments)
        return [returned] if isinstance(returned, Tensor) else list(returned)

    def loss(self) -> Tensor:
        return sum(
            self.weights.get(name, 1.0) * torch.mean(residual**2)
            for name in self.terms
            for residual in self.residuals(name)
        )

    def predict(self, points: Tensor) -> Tensor:
        """The fields, of shape [count, fields], at points of shape [count, coordinates]."""
        inputs = points.split(1, dim=1) if self.separate_inputs else (points,)
        return self.net(*inputs).reshape(len(points), -1)

    def test_points(self, count: int) -> np.ndarray:
        """Seeded points of the true region: those of `count` in the box that lie in it."""
        low, high = np.array(list(self.domain.values())).T
        points = np.random.default_rng(1).uniform(low, high, (count, len(low)))
        return points if self.contains is None else points[self.contains(points)]

    def kernel(self) -> np.ndarray:
        """J Jᵀ, differentiated one row at a time. Rows run by term, equation and point."""
        trained = self.trained()
        rows = [
            row
            for name in self.terms
            for residual in self.residuals(name)
            for row in residual.reshape(len(residual), -1).T.reshape(-1)
        ]

        def gradient(row: Tensor) -> Tensor:
            parts = torch.autograd.grad(row, trained, retain_graph=True, materialize_grads=True)
            return torch.cat([part.reshape(-1) for part in parts])

        jacobian = torch.stack([gradient(row) for row in rows]).numpy()
        return jacobian @ jacobian.T


def perceptron(*sizes: int, activation: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """A fully connected network with PyTorch's default initialisation."""
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


def xavier(module: nn.Module) -> None:
    """Gives a linear layer Glorot's normal weights and zero biases, for `Module.apply`."""
    if isinstance(module, nn.Linear):
        nn.init.xavier_normal_(module.weight)
        nn.init.zeros_(module.bias)


def uniform(count: int, low: float, high: float) -> Tensor:
    """A column of random numbers."""
    return low + (high - low) * torch.rand(count, 1)


def values(solution: Callable[..., np.ndarray], *columns: Tensor) -> Tensor:
    """The closed form at some points, as the data that an author would load from a file."""
    found = solution(*(column.detach().double().numpy() for column in columns))
    return torch.tensor(found, dtype=columns[0].dtype)


def derivative(y: Tensor, x: Tensor) -> Tensor:
    """The derivative of y in x at each point, by the call that most PINNs make."""
    return torch.autograd.grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]
