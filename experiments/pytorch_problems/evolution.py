"""Equations in space and time. Each builder takes the most points that a term may have."""

import itertools
import math
from collections import OrderedDict

import numpy as np
import torch
from torch import Tensor, autograd, nn

from .problem import Problem, derivative, perceptron, uniform, values, xavier


def burgers(most: int) -> Problem:
    """Burgers' equation, with one tensor for each coordinate and a module that scales inputs."""
    nu = 0.05

    class Network(nn.Module):
        def __init__(self, sizes: list[int], lower: list[float], upper: list[float]) -> None:
            super().__init__()
            self.lb = torch.tensor(lower)
            self.ub = torch.tensor(upper)
            layers = OrderedDict()
            for i in range(len(sizes) - 2):
                layers[f"layer_{i}"] = nn.Linear(sizes[i], sizes[i + 1])
                layers[f"activation_{i}"] = nn.Tanh()
            layers["output"] = nn.Linear(sizes[-2], sizes[-1])
            self.layers = nn.Sequential(layers).apply(xavier)

        def forward(self, inputs: Tensor) -> Tensor:
            return self.layers(2.0 * (inputs - self.lb) / (self.ub - self.lb) - 1.0)

    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        decay = np.exp(-nu * np.pi**2 * t)
        return 2 * nu * np.pi * decay * np.sin(np.pi * x) / (1.1 + decay * np.cos(np.pi * x))

    def net_u(model: nn.Module, x: Tensor, t: Tensor) -> Tensor:
        return model(torch.cat([x, t], dim=1))

    def net_f(model: nn.Module, x: Tensor, t: Tensor) -> Tensor:
        u = net_u(model, x, t)
        u_t = autograd.grad(u, t, torch.ones_like(u), retain_graph=True, create_graph=True)[0]
        u_x = autograd.grad(u, x, torch.ones_like(u), retain_graph=True, create_graph=True)[0]
        u_xx = autograd.grad(u_x, x, torch.ones_like(u), retain_graph=True, create_graph=True)[0]
        return u_t + u * u_x - nu * u_xx

    inside, edge = min(2000, most), min(50, most)
    x_f = uniform(inside, 0, 2).requires_grad_()
    t_f = uniform(inside, 0, 1).requires_grad_()

    # The initial and the boundary points form one set of data.
    x_u = torch.cat([uniform(2 * edge, 0, 2), torch.zeros(edge, 1), torch.full((edge, 1), 2.0)])
    t_u = torch.cat([torch.zeros(2 * edge, 1), uniform(2 * edge, 0, 1)])
    chosen = torch.randperm(len(x_u))[:most]
    x_u, t_u = x_u[chosen], t_u[chosen]
    u_train = values(solution, x_u, t_u)

    return Problem(
        Network([2, 20, 20, 20, 20, 1], [0.0, 0.0], [2.0, 1.0]),
        terms={"f": net_f, "data": lambda model, x, t: u_train - net_u(model, x, t)},
        points={"f": (x_f, t_f), "data": (x_u, t_u)},
        domain={"x": (0, 2), "t": (0, 1)},
        solution=solution,
        steps=1500,
        learning_rate=5e-3,
    )


def conductivity(most: int) -> Problem:
    """An inverse heat problem whose unknown is a free-standing parameter in a closure."""
    log_kappa = nn.Parameter(torch.tensor(math.log(0.5)))

    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * x) * np.exp(-0.2 * np.pi**2 * t)

    def heat(model: nn.Module, xt: Tensor) -> Tensor:
        xt.requires_grad_(True)
        du = derivative(model(xt), xt)
        u_x, u_t = du[:, 0], du[:, 1]
        u_xx = derivative(u_x, xt)[:, 0]
        return u_t - torch.exp(log_kappa) * u_xx

    def initial(model: nn.Module, xt: Tensor) -> Tensor:
        return model(xt).squeeze(-1) - torch.sin(torch.pi * xt[:, 0])

    edge = min(60, most)
    sensors = torch.rand(min(30, most), 2)
    readings = values(solution, sensors[:, :1], sensors[:, 1:]).flatten()
    return Problem(
        perceptron(2, 32, 32, 1, activation=nn.SiLU),
        terms={
            "heat": heat,
            "initial": initial,
            "walls": lambda model, xt: model(xt),
            "sensors": lambda model, xt: model(xt)[:, 0] - readings,
        },
        points={
            "heat": torch.rand(min(500, most), 2),
            "initial": torch.stack([torch.linspace(0, 1, edge), torch.zeros(edge)], dim=1),
            "walls": torch.stack([torch.arange(edge) % 2, torch.rand(edge)], dim=1),
            "sensors": sensors,
        },
        domain={"x": (0, 1), "t": (0, 1)},
        solution=solution,
        steps=2500,
        learning_rate=5e-3,
        weights={"sensors": 10.0},
        unknowns={"log_kappa": log_kappa},
        true_unknowns={"log_kappa": math.log(0.2)},
    )


def fisher(most: int) -> Problem:
    """Fisher's travelling front, as one class whose methods are the residuals and hold the data."""

    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return (1 + np.exp(x - 5 * t)) ** -2

    class Solver(nn.Module):
        def __init__(self, sizes: list[int], u_initial: Tensor, u_boundary: Tensor) -> None:
            super().__init__()
            self.activation = nn.Tanh()
            self.linears = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
            self.apply(xavier)
            self.rate = 6.0
            self.u_initial = u_initial
            self.u_boundary = u_boundary

        def forward(self, a: Tensor) -> Tensor:
            for linear in self.linears[:-1]:
                a = self.activation(linear(a))
            return self.linears[-1](a)

        def pde(self, points: Tensor) -> Tensor:
            g = points.clone()
            g.requires_grad = True
            u = self.forward(g)
            ones = torch.ones([g.shape[0], 1]).to(g)
            u_x_t = autograd.grad(u, g, ones, retain_graph=True, create_graph=True)[0]
            u_xx_xt = autograd.grad(u_x_t[:, [0]], g, ones, create_graph=True)[0]
            return u_x_t[:, [1]] - u_xx_xt[:, [0]] - self.rate * u * (1 - u)

        def initial(self, points: Tensor) -> Tensor:
            return self.forward(points) - self.u_initial

        def boundary(self, points: Tensor) -> Tensor:
            return self.forward(points) - self.u_boundary

    side = min(30, math.isqrt(most))
    x, t = torch.meshgrid(torch.linspace(-4, 6, side), torch.linspace(0, 1, side), indexing="ij")
    grid = torch.stack([x, t], dim=-1)
    initial = grid[:, 0].clone()
    boundary = torch.vstack([grid[0], grid[-1]])
    u_initial = values(solution, *initial.split(1, dim=1))
    u_boundary = values(solution, *boundary.split(1, dim=1))
    return Problem(
        Solver([2, 20, 20, 20, 1], u_initial, u_boundary),
        terms={"pde": Solver.pde, "initial": Solver.initial, "boundary": Solver.boundary},
        points={"pde": grid.reshape(-1, 2), "initial": initial, "boundary": boundary},
        domain={"x": (-4, 6), "t": (0, 1)},
        solution=solution,
        steps=2500,
        learning_rate=3e-3,
        weights={"initial": 10.0, "boundary": 10.0},
    )


def schroedinger(most: int) -> Problem:
    """The nonlinear Schrödinger equation, with a periodic term that calls the module twice."""

    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.hstack([np.cos(x + t / 2), np.sin(x + t / 2)])

    def net_uv(model: nn.Module, x: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        uv = model(torch.cat((x, t), 1))
        u, v = uv[:, 0:1], uv[:, 1:2]
        return u, v, derivative(u, x), derivative(v, x)

    def pde(model: nn.Module, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        u, v, u_x, v_x = net_uv(model, x, t)
        density = u**2 + v**2
        f_u = derivative(u, t) + 0.5 * derivative(v_x, x) + density * v
        f_v = derivative(v, t) - 0.5 * derivative(u_x, x) - density * u
        return f_u, f_v

    def initial(model: nn.Module, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        uv = model(torch.cat((x, t), 1))
        return uv[:, 0:1] - torch.cos(x), uv[:, 1:2] - torch.sin(x)

    def periodic(model: nn.Module, x_left: Tensor, t: Tensor) -> list[Tensor]:
        x_right = torch.full_like(x_left, math.pi, requires_grad=True)
        left, right = net_uv(model, x_left, t), net_uv(model, x_right, t)
        return [a - b for a, b in zip(left, right, strict=True)]

    inside, edge = min(500, most), min(50, most)
    x_f = uniform(inside, -math.pi, math.pi).requires_grad_()
    t_f = uniform(inside, 0, 1.5).requires_grad_()
    x_left = torch.full((edge, 1), -math.pi, requires_grad=True)
    return Problem(
        perceptron(2, 30, 30, 30, 2).apply(xavier),
        terms={"pde": pde, "initial": initial, "periodic": periodic},
        points={
            "pde": (x_f, t_f),
            "initial": (uniform(edge, -math.pi, math.pi), torch.zeros(edge, 1)),
            "periodic": (x_left, uniform(edge, 0, 1.5)),
        },
        domain={"x": (-math.pi, math.pi), "t": (0, 1.5)},
        solution=solution,
        steps=1500,
        learning_rate=3e-3,
        fields=("u", "v"),
    )


def wave(most: int) -> Problem:
    """The wave equation, with a module called as `model(x, t)` that buffers Fourier features."""

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("frequencies", 0.5 * torch.randn(2, 12))
            self.fc1 = nn.Linear(24, 32)
            self.fc2 = nn.Linear(32, 32)
            self.out = nn.Linear(32, 1)

        def forward(self, x: Tensor, t: Tensor) -> Tensor:
            phase = 2 * math.pi * torch.cat([x, t], dim=-1) @ self.frequencies
            h = torch.cat([phase.sin(), phase.cos()], dim=-1)
            h = torch.sin(self.fc1(h))
            h = h + torch.sin(self.fc2(h))
            return self.out(h)

    def pde(model: nn.Module, x: Tensor, t: Tensor) -> Tensor:
        x.requires_grad_(True)
        t.requires_grad_(True)
        u_x, u_t = autograd.grad(model(x, t).sum(), (x, t), create_graph=True)
        (u_xx,) = autograd.grad(u_x.sum(), x, create_graph=True)
        (u_tt,) = autograd.grad(u_t.sum(), t, create_graph=True)
        return u_tt - 4 * u_xx

    def initial(model: nn.Module, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        t.requires_grad_(True)
        u = model(x, t)
        (u_t,) = autograd.grad(u.sum(), t, create_graph=True)
        return u - torch.sin(math.pi * x), u_t

    inside, edge = min(400, most), min(50, most)
    return Problem(
        Network(),
        terms={
            "pde": pde,
            "initial": initial,
            "left": lambda model, x, t: model(x, t),
            "right": lambda model, x, t: model(x, t),
        },
        points={
            "pde": (torch.rand(inside, 1), torch.rand(inside, 1)),
            "initial": (torch.rand(edge, 1), torch.zeros(edge, 1)),
            "left": (torch.zeros(edge, 1), torch.rand(edge, 1)),
            "right": (torch.ones(edge, 1), torch.rand(edge, 1)),
        },
        domain={"x": (0, 1), "t": (0, 1)},
        solution=lambda x, t: np.sin(np.pi * x) * np.cos(2 * np.pi * t),
        steps=1500,
        learning_rate=3e-3,
        weights={"pde": 0.01},
        separate_inputs=True,
    )
