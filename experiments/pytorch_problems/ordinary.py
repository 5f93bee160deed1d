"""Ordinary differential equations. Each builder takes the most points that a term may have."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from .problem import Problem, derivative, perceptron, uniform, values


def logistic(most: int) -> Problem:
    """Logistic growth, written for one scalar point with `functional_call`, `grad` and `vmap`."""

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layers = perceptron(1, 16, 16, 1)

        def forward(self, t: Tensor) -> Tensor:
            return self.layers(t.reshape(-1, 1)).squeeze()

    def ode(model: nn.Module, t: Tensor) -> Tensor:
        def f(t: Tensor, params: dict[str, Tensor]) -> Tensor:
            return functional_call(model, params, (t,))

        params = dict(model.named_parameters())
        u = vmap(f, in_dims=(0, None))(t, params)
        u_t = vmap(grad(f), in_dims=(0, None))(t, params)
        return u_t - 1.5 * u * (1 - u)

    def initial(model: nn.Module, t: Tensor) -> Tensor:
        return vmap(model)(t) - 0.5

    return Problem(
        Network(),
        terms={"ode": ode, "initial": initial},
        points={"ode": (torch.linspace(0, 3, min(50, most)),), "initial": (torch.zeros(1),)},
        domain={"t": (0, 3)},
        solution=lambda t: 1 / (1 + np.exp(-1.5 * t)),
        steps=3000,
        learning_rate=5e-3,
    )


def oscillator(most: int) -> Problem:
    """An inverse problem whose friction is an `nn.Parameter` of the module, with noisy readings."""
    friction, stiffness = 2.0, 100.0

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first = nn.Sequential(nn.Linear(1, 32), nn.Tanh())
            self.hidden = nn.Sequential(
                *[nn.Sequential(nn.Linear(32, 32), nn.Tanh()) for _ in range(2)]
            )
            self.last = nn.Linear(32, 1)
            self.mu = nn.Parameter(torch.zeros(1))

        def forward(self, t: Tensor) -> Tensor:
            return self.last(self.hidden(self.first(t)))

    def solution(t: np.ndarray) -> np.ndarray:
        decay = friction / 2
        frequency = math.sqrt(stiffness - decay**2)
        wave = np.cos(frequency * t) + decay / frequency * np.sin(frequency * t)
        return np.exp(-decay * t) * wave

    t_physics = torch.linspace(0, 1, min(60, most)).view(-1, 1).requires_grad_(True)
    t_observed = uniform(min(40, most), 0, 1)
    u_observed = values(solution, t_observed) + 0.002 * torch.randn_like(t_observed)

    def physics(model: nn.Module, t: Tensor) -> Tensor:
        u = model(t)
        dudt = torch.autograd.grad(u, t, torch.ones_like(u), create_graph=True)[0]
        d2udt2 = torch.autograd.grad(dudt, t, torch.ones_like(dudt), create_graph=True)[0]
        return d2udt2 + model.mu * dudt + stiffness * u

    def data(model: nn.Module, t: Tensor) -> Tensor:
        return model(t) - u_observed

    net = Network()
    return Problem(
        net,
        terms={"physics": physics, "data": data},
        points={"physics": t_physics, "data": t_observed},
        domain={"t": (0, 1)},
        solution=solution,
        steps=4000,
        learning_rate=3e-3,
        weights={"physics": 1e-3},
        unknowns={"mu": net.mu},
        true_unknowns={"mu": friction},
    )


def limit_cycle(most: int) -> Problem:
    """A nonlinear system of ODEs, with one small network for each field and a list of residuals."""

    class Networks(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.nets = nn.ModuleList(perceptron(1, 20, 20, 1) for _ in range(2))

        def forward(self, t: Tensor) -> Tensor:
            return torch.hstack([net(t) for net in self.nets])

    def solution(t: np.ndarray) -> np.ndarray:
        radius = 1 / np.sqrt(1 - 0.75 * np.exp(-2 * t))
        return np.hstack([radius * np.cos(2 * t), radius * np.sin(2 * t)])

    start = torch.tensor([[2.0, 0.0]])

    def system(model: nn.Module, t: Tensor) -> list[Tensor]:
        t = t.clone().detach().requires_grad_(True)
        u, v = torch.split(model(t), 1, dim=1)
        growth = 1 - u.pow(2) - v.pow(2)
        return [derivative(u, t) - (growth * u - 2 * v), derivative(v, t) - (growth * v + 2 * u)]

    return Problem(
        Networks(),
        terms={"system": system, "initial": lambda model, t: model(t) - start},
        points={
            "system": torch.linspace(0, 3, min(100, most)).unsqueeze(1),
            "initial": torch.zeros(1, 1),
        },
        domain={"t": (0, 3)},
        solution=solution,
        steps=3000,
        learning_rate=3e-3,
        fields=("u", "v"),
        weights={"initial": 10.0},
    )


def beam(most: int) -> Problem:
    """A cantilever's fourth-order equation, with a recursive helper for any order of derivative."""

    def gradients(u: Tensor, x: Tensor, order: int = 1) -> Tensor:
        if order == 1:
            return torch.autograd.grad(
                u, x, grad_outputs=torch.ones_like(u), create_graph=True, only_inputs=True
            )[0]
        return gradients(gradients(u, x), x, order=order - 1)

    def bending(model: nn.Module, x: Tensor) -> Tensor:
        return gradients(model(x), x, 4) - 10 * torch.sin(math.pi * x)

    def clamped(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        w = model(x)
        return w, gradients(w, x)

    def free(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        w = model(x)
        return gradients(w, x, 2), gradients(w, x, 3)

    def solution(x: np.ndarray) -> np.ndarray:
        polynomial = (x**2 / 2 - x**3 / 6) / np.pi - x / np.pi**3
        return 10 * (np.sin(np.pi * x) / np.pi**4 + polynomial)

    return Problem(
        perceptron(1, 24, 24, 1),
        terms={"bending": bending, "clamped": clamped, "free": free},
        points={
            "bending": torch.rand(min(64, most), 1, requires_grad=True),
            "clamped": torch.zeros(1, 1, requires_grad=True),
            "free": torch.ones(1, 1, requires_grad=True),
        },
        domain={"x": (0, 1)},
        solution=solution,
        steps=2000,
        learning_rate=2e-3,
        fields=("w",),
        weights={"clamped": 10.0},
    )
