"""DeepXDE models of the kinds in its manual, for its PyTorch back end.

Each function takes the number of points inside and the width, and gives a compiled model whose
data have the true `solution`.
"""

import os
from collections.abc import Callable
from typing import Any

os.environ.setdefault("DDE_BACKEND", "pytorch")

import deepxde as dde
import numpy as np
import torch

PI = np.pi
PROBLEMS: dict[str, Callable[[int, int], Any]] = {}

jacobian, hessian = dde.grad.jacobian, dde.grad.hessian


def listed(build: Callable[[int, int], Any]) -> Callable[[int, int], Any]:
    PROBLEMS[build.__name__] = build
    return build


def everywhere(x: Any, on: bool) -> bool:
    return on


def at(axis: int, place: float) -> Callable[[Any, bool], bool]:
    return lambda x, on: on and bool(np.isclose(x[axis], place))


def strip(low: float, high: float, end: float = 1) -> Any:
    return dde.geometry.GeometryXTime(
        dde.geometry.Interval(low, high), dde.geometry.TimeDomain(0, end)
    )


def network(inputs: int, width: int, outputs: int = 1) -> Any:
    return dde.nn.FNN([inputs, width, width, outputs], "tanh", "Glorot normal")


def compiled(data: Any, net: Any, **more: Any) -> Any:
    model = dde.Model(data, net)
    model.compile("adam", lr=2e-3, verbose=0, **more)
    return model


@listed
def dirichlet(points: int, width: int) -> Any:
    def pde(x: Any, y: Any) -> Any:
        return -hessian(y, x) - PI**2 * torch.sin(PI * x)

    line = dde.geometry.Interval(-1, 1)
    ends = dde.icbc.DirichletBC(line, lambda x: 0, everywhere)
    data = dde.data.PDE(line, pde, ends, points // 8, 2, solution=lambda x: np.sin(PI * x))
    return compiled(data, network(1, width))


@listed
def neumann(points: int, width: int) -> Any:
    line = dde.geometry.Interval(-1, 1)
    conditions = [
        dde.icbc.DirichletBC(line, lambda x: 0, at(0, -1)),
        dde.icbc.NeumannBC(line, lambda x: 2 * (x + 1), at(0, 1)),
    ]
    pde, true = (lambda x, y: hessian(y, x) - 2), lambda x: (x + 1) ** 2
    data = dde.data.PDE(line, pde, conditions, points // 8, 2, solution=true)
    return compiled(data, network(1, width), loss_weights=[1, 10, 2])


@listed
def robin(points: int, width: int) -> Any:
    line = dde.geometry.Interval(0, 1)
    conditions = [
        dde.icbc.DirichletBC(line, lambda x: 1, at(0, 0)),
        dde.icbc.RobinBC(line, lambda x, y: 2 * np.e - y, at(0, 1)),
    ]
    data = dde.data.PDE(
        line, lambda x, y: hessian(y, x) - y, conditions, points // 8, 2, solution=np.exp
    )
    return compiled(data, network(1, width))


@listed
def periodic(points: int, width: int) -> Any:
    def pde(x: Any, y: Any) -> Any:
        return jacobian(y, x, j=1) - 0.1 * hessian(y, x)

    def true(x: Any) -> Any:
        return np.cos(PI * x[:, :1] + 1) * np.exp(-0.1 * PI**2 * x[:, 1:])

    region = strip(-1, 1)
    conditions = [dde.icbc.PeriodicBC(region, 0, everywhere, order) for order in (0, 1)]
    conditions.append(dde.icbc.IC(region, true, everywhere))
    sizes = points, points // 8, points // 8
    return compiled(
        dde.data.TimePDE(region, pde, conditions, *sizes, solution=true), network(2, width)
    )


@listed
def ode_system(points: int, width: int) -> Any:
    def ode(t: Any, y: Any) -> Any:
        return [jacobian(y, t, i=0) - y[:, 1:], jacobian(y, t, i=1) + y[:, :1]]

    span = dde.geometry.TimeDomain(0, 5)
    starts = [
        dde.icbc.IC(span, lambda t: 0, everywhere, 0),
        dde.icbc.IC(span, lambda t: 1, everywhere, 1),
    ]
    data = dde.data.PDE(
        span, ode, starts, points // 8, 2, solution=lambda t: np.hstack([np.sin(t), np.cos(t)])
    )
    return compiled(data, network(1, width, 2))


@listed
def wave(points: int, width: int) -> Any:
    def true(x: Any) -> Any:
        return np.sin(PI * x[:, :1]) * np.cos(PI * x[:, 1:])

    def pde(x: Any, y: Any) -> Any:
        return hessian(y, x, i=1, j=1) - hessian(y, x)

    region = strip(0, 1)
    conditions = [
        dde.icbc.DirichletBC(region, true, everywhere),
        dde.icbc.IC(region, true, everywhere),
        dde.icbc.OperatorBC(
            region, lambda x, y, _: jacobian(y, x, j=1), lambda x, _: np.isclose(x[1], 0)
        ),
    ]
    sizes = points, points // 8, points // 8
    return compiled(
        dde.data.TimePDE(region, pde, conditions, *sizes, solution=true), network(2, width)
    )


@listed
def burgers(points: int, width: int) -> Any:
    """A travelling front."""

    def true(x: Any) -> Any:
        return 0.5 - 0.5 * np.tanh((x[:, :1] - 0.5 * x[:, 1:]) / 0.2)

    def pde(x: Any, y: Any) -> Any:
        return jacobian(y, x, j=1) + y * jacobian(y, x, j=0) - 0.05 * hessian(y, x)

    region = strip(-1, 1)
    conditions = [kind(region, true, everywhere) for kind in (dde.icbc.DirichletBC, dde.icbc.IC)]
    sizes = points, points // 8, points // 8
    return compiled(
        dde.data.TimePDE(region, pde, conditions, *sizes, solution=true), network(2, width)
    )


@listed
def hard_constraint(points: int, width: int) -> Any:
    def true(x: Any) -> Any:
        return np.sin(PI * x[:, :1]) * np.exp(-0.2 * PI**2 * x[:, 1:])

    def pde(x: Any, y: Any) -> Any:
        return jacobian(y, x, j=1) - 0.2 * hessian(y, x)

    net = network(2, width)
    net.apply_output_transform(
        lambda x, y: x[:, 1:] * (1 - x[:, :1] ** 2) * y + torch.sin(PI * x[:, :1])
    )
    return compiled(dde.data.TimePDE(strip(-1, 1), pde, [], points, solution=true), net)


@listed
def inverse(points: int, width: int) -> Any:
    rate = dde.Variable(0.5)  # of 0.2

    def true(x: Any) -> Any:
        return np.sin(PI * x[:, :1]) * np.exp(-0.2 * PI**2 * x[:, 1:])

    def pde(x: Any, y: Any) -> Any:
        return jacobian(y, x, j=1) - rate * hessian(y, x)

    region, seen = strip(0, 1), np.column_stack([np.linspace(0.05, 0.95, 10), np.full(10, 0.7)])
    conditions = [kind(region, true, everywhere) for kind in (dde.icbc.DirichletBC, dde.icbc.IC)]
    conditions.append(dde.icbc.PointSetBC(seen, true(seen)))
    data = dde.data.TimePDE(
        region, pde, conditions, points, points // 8, points // 8, solution=true
    )
    return compiled(data, network(2, width), external_trainable_variables=rate)


@listed
def hole(points: int, width: int) -> Any:
    def true(x: Any) -> Any:
        return np.log((x**2).sum(axis=1, keepdims=True)) / 2 + 1

    def pde(x: Any, y: Any) -> Any:
        return hessian(y, x) + hessian(y, x, i=1, j=1)

    square, disk = dde.geometry.Rectangle([-1, -1], [1, 1]), dde.geometry.Disk([0, 0], 0.4)
    plate = square - disk
    conditions = [
        dde.icbc.DirichletBC(plate, true, lambda x, on: on and square.on_boundary(x)),
        dde.icbc.NeumannBC(plate, lambda x: -1 / 0.4, lambda x, on: on and disk.on_boundary(x)),
    ]
    data = dde.data.PDE(plate, pde, conditions, points, points // 2, solution=true)
    return compiled(data, network(2, width))


@listed
def kovasznay(points: int, width: int) -> Any:
    rate = 10 - np.sqrt(100 + 4 * PI**2)  # at a Reynolds number of 20

    def true(x: Any) -> Any:
        fall, angle = np.exp(rate * x[:, :1]), 2 * PI * x[:, 1:]
        parts = 1 - fall * np.cos(angle), rate / (2 * PI) * fall * np.sin(angle), (1 - fall**2) / 2
        return np.hstack(parts)

    def pde(x: Any, y: Any) -> Any:
        def momentum(k: int) -> Any:
            carried = sum(y[:, j : j + 1] * jacobian(y, x, i=k, j=j) for j in (0, 1))
            spread = sum(hessian(y, x, component=k, i=j, j=j) for j in (0, 1))
            return carried + jacobian(y, x, i=2, j=k) - spread / 20

        return [momentum(0), momentum(1), jacobian(y, x, i=0, j=0) + jacobian(y, x, i=1, j=1)]

    def field(k: int) -> Any:
        return lambda x: true(x)[:, k : k + 1]

    box = dde.geometry.Rectangle([0, -0.5], [1, 0.5])
    conditions = [dde.icbc.DirichletBC(box, field(k), everywhere, k) for k in (0, 1)]
    conditions.append(dde.icbc.DirichletBC(box, field(2), at(0, 1), 2))
    data = dde.data.PDE(box, pde, conditions, points, points // 2, solution=true)
    return compiled(data, network(2, width, 3))


@listed
def fourier_features(points: int, width: int) -> Any:
    def pde(x: Any, y: Any) -> Any:
        return -hessian(y, x) - 4 * torch.sin(2 * x) - 28.8 * torch.sin(12 * x)

    def true(x: Any) -> Any:
        return np.sin(2 * x) + 0.2 * np.sin(12 * x)

    line, net = dde.geometry.Interval(0, 2), network(8, width)
    waves = torch.tensor([[1.0, 3.0, 6.0, 11.0]])
    net.apply_feature_transform(
        lambda x: torch.cat([torch.sin(x @ waves), torch.cos(x @ waves)], 1)
    )
    ends = dde.icbc.DirichletBC(line, true, everywhere)
    return compiled(dde.data.PDE(line, pde, ends, points // 4, 2, solution=true), net)


def pytorch_kernel(model: Any) -> np.ndarray:
    """J Jᵀ from DeepXDE's own residuals, differentiated by PyTorch one row at a time."""
    x = torch.as_tensor(model.data.train_x).requires_grad_()
    rows = model.data.losses(None, model.net(x), lambda _, error: error.T.reshape(-1), x, model)
    trained = [*model.net.parameters(), *model.external_trainable_variables]

    def gradient(row: Any) -> Any:
        parts = torch.autograd.grad(row, trained, retain_graph=True, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    table = torch.stack([gradient(row) for row in torch.cat(rows)]).cpu().numpy()
    dde.grad.clear()
    return table @ table.T
