"""Steady problems in the plane. Each builder takes the most points that a term may have."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import hessian, jacrev, vmap

from .problem import Problem, derivative, perceptron, uniform, xavier


def hard_constraint(most: int) -> Problem:
    """Poisson's equation, with the boundary values built into `forward` and a looped Laplacian."""

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = perceptron(2, 24, 24, 24, 1, activation=nn.GELU)

        def forward(self, points: Tensor) -> Tensor:
            x, y = points[..., 0:1], points[..., 1:2]
            distance = 16 * x * (1 - x) * y * (1 - y)
            return x * y + distance * self.body(points)

    def laplacian(u: Tensor, points: Tensor) -> Tensor:
        gradient = derivative(u, points)
        total = torch.zeros_like(u)
        for i in range(points.shape[1]):
            total += derivative(gradient[:, i], points)[:, i : i + 1]
        return total

    def poisson(model: nn.Module, points: Tensor) -> Tensor:
        points = points.detach().requires_grad_()
        x, y = points.unbind(dim=1)
        source = 5 * np.pi**2 * torch.sin(np.pi * x) * torch.sin(2 * np.pi * y)
        return laplacian(model(points), points) + source[:, None]

    sobol = torch.quasirandom.SobolEngine(2, scramble=True, seed=0)
    return Problem(
        Network(),
        terms={"poisson": poisson},
        points={"poisson": sobol.draw(min(512, most), dtype=torch.get_default_dtype())},
        domain={"x": (0, 1), "y": (0, 1)},
        solution=lambda x, y: x * y + np.sin(np.pi * x) * np.sin(2 * np.pi * y),
        steps=1500,
        learning_rate=3e-3,
    )


def disc(most: int) -> Problem:
    """Liouville's equation in a disc, with `vmap` over `hessian` inside and `jacrev` on the rim.

    The equation is Δu = 2 exp(u), and the rim has the Robin condition u + ∂u/∂n = 2 log(4/3) + 4/3.
    """

    def liouville(model: nn.Module, points: Tensor) -> Tensor:
        def u(point: Tensor) -> Tensor:
            return model(point).squeeze()

        def residual(point: Tensor) -> Tensor:
            return torch.trace(hessian(u)(point)) - 2 * torch.exp(u(point))

        return vmap(residual)(points)

    def robin(model: nn.Module, points: Tensor) -> Tensor:
        jacobians = vmap(jacrev(model))(points)
        normals = points / points.norm(dim=1, keepdim=True)
        flux = torch.einsum("nij,nj->ni", jacobians, normals)
        return model(points) + flux - (2 * math.log(4 / 3) + 4 / 3)

    def polar(radius: Tensor | float, angle: Tensor) -> Tensor:
        return radius * torch.cat([torch.cos(angle), torch.sin(angle)], dim=1)

    inside, edge = min(300, most), min(64, most)
    return Problem(
        perceptron(2, 20, 20, 1),
        terms={"liouville": liouville, "rim": robin},
        points={
            "liouville": polar(torch.rand(inside, 1).sqrt(), uniform(inside, 0, 2 * math.pi)),
            "rim": polar(1.0, 2 * math.pi / edge * torch.arange(edge).unsqueeze(1)),
        },
        domain={"x": (-1, 1), "y": (-1, 1)},
        solution=lambda x, y: -2 * np.log(1 - (x**2 + y**2) / 4),
        steps=2000,
        learning_rate=3e-3,
        contains=lambda points: np.linalg.norm(points, axis=1) < 1,
    )


def stream_function(most: int) -> Problem:
    """Kovasznay's flow from a stream function, so that the residuals hold third derivatives.

    The stream function and the pressure are defined up to constants, which one corner pins.
    """
    nu = 1 / 20
    rate = 1 / (2 * nu) - math.sqrt(1 / (4 * nu**2) + 4 * math.pi**2)

    def solution(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        decay = np.exp(rate * x)
        return np.hstack([y - decay * np.sin(2 * np.pi * y) / (2 * np.pi), (1 - decay**2) / 2])

    def flow(model: nn.Module, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = model(torch.stack([x, y], dim=1))
        psi, p = output[:, 0], output[:, 1]
        return derivative(psi, y), -derivative(psi, x), p

    def momentum(model: nn.Module, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        u, v, p = flow(model, x, y)
        u_x, u_y = derivative(u, x), derivative(u, y)
        v_x, v_y = derivative(v, x), derivative(v, y)
        u_xx, u_yy = derivative(u_x, x), derivative(u_y, y)
        v_xx, v_yy = derivative(v_x, x), derivative(v_y, y)
        f = u * u_x + v * u_y + derivative(p, x) - nu * (u_xx + u_yy)
        g = u * v_x + v * v_y + derivative(p, y) - nu * (v_xx + v_yy)
        return f, g

    inside, edge = min(300, most), min(120, most) // 4
    along, zeros = torch.linspace(0, 1, edge + 1)[:-1], torch.zeros(edge)
    x_wall = torch.cat([along, zeros + 1, 1 - along, zeros])
    y_wall = torch.cat([zeros, along, zeros + 1, 1 - along]) - 0.5
    u_wall = 1 - torch.exp(rate * x_wall) * torch.cos(2 * math.pi * y_wall)
    v_wall = rate / (2 * math.pi) * torch.exp(rate * x_wall) * torch.sin(2 * math.pi * y_wall)

    def walls(model: nn.Module, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        u, v, _ = flow(model, x, y)
        return u - u_wall, v - v_wall

    def corner(model: nn.Module, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        output = model(torch.stack([x, y], dim=1))
        return output[:, 0] + 0.5, output[:, 1]

    x_inside, y_inside = torch.rand(inside), torch.rand(inside) - 0.5
    return Problem(
        perceptron(2, 24, 24, 2).apply(xavier),
        terms={"momentum": momentum, "walls": walls, "corner": corner},
        points={
            "momentum": (x_inside.requires_grad_(), y_inside.requires_grad_()),
            "walls": (x_wall.requires_grad_(), y_wall.requires_grad_()),
            "corner": (torch.tensor([0.0]), torch.tensor([-0.5])),
        },
        domain={"x": (0, 1), "y": (-0.5, 0.5)},
        solution=solution,
        steps=1500,
        learning_rate=1e-2,
        fields=("psi", "p"),
    )
