"""Seconds for DeepXDE's Adam step: `python deepxde_step.py PROBLEM PRECISION`, on DDE_BACKEND.

It needs no pinntk, so it can run in an environment of its own. The problems are those of `adam`.
"""

import sys
import time
from typing import Any

import deepxde as dde
import numpy as np

ON_JAX = dde.backend.backend_name == "jax"
STEPS, REPEATS = 50, 4


def slope(y: Any, x: Any, field: int, axis: int) -> Any:
    found = dde.grad.jacobian(y, x, i=field, j=axis)
    return found[0] if ON_JAX else found


def curvature(y: Any, x: Any, field: int, axis: int) -> Any:
    found = dde.grad.hessian(y, x, component=field, i=axis, j=axis)
    return found[0] if ON_JAX else found


def burgers() -> tuple[Any, list[int]]:
    def residual(x: Any, y: Any) -> Any:
        u = y[0] if ON_JAX else y
        return slope(y, x, 0, 1) + u * slope(y, x, 0, 0) - 0.01 / np.pi * curvature(y, x, 0, 0)

    strip = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(strip, lambda x: 0, lambda _, on: on),
        dde.icbc.IC(strip, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, on: on),
    ]
    return dde.data.TimePDE(strip, residual, conditions, 2540, 80, 160), [2, 20, 20, 20, 1]


def cavity() -> tuple[Any, list[int]]:
    def residuals(x: Any, y: Any) -> list[Any]:
        fields = y[0] if ON_JAX else y
        momentum = [
            sum(
                fields[:, k : k + 1] * slope(y, x, f, k) - curvature(y, x, f, k) / 100
                for k in range(2)
            )
            + slope(y, x, 2, f)
            for f in range(2)
        ]
        return [*momentum, slope(y, x, 0, 0) + slope(y, x, 1, 1)]

    def lid(x: np.ndarray) -> np.ndarray:
        return 4 * x[:, :1] * (1 - x[:, :1]) * (x[:, 1:] > 0.999999)

    square = dde.geometry.Rectangle([0, 0], [1, 1])
    conditions = [
        dde.icbc.DirichletBC(square, lid, lambda _, on: on, component=0),
        dde.icbc.DirichletBC(square, lambda x: 0, lambda _, on: on, component=1),
        dde.icbc.PointSetBC(np.zeros((1, 2)), np.zeros((1, 1)), component=2),
    ]
    return dde.data.PDE(square, residuals, conditions, 2601, 400), [2, 50, 50, 50, 50, 3]


def main(problem: str, precision: str) -> None:
    dde.config.set_default_float(precision)
    data, sizes = {"burgers": burgers, "cavity": cavity}[problem]()
    model = dde.Model(data, dde.nn.FNN(sizes, "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3)

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        model.train(iterations=steps, display_every=10**9, verbose=0)
        return time.perf_counter() - start

    seconds(10)
    # Each call also evaluates the losses twice, which the difference takes out.
    longer, shorter = (min(seconds(n) for _ in range(REPEATS)) for n in (STEPS + 1, 1))
    print((longer - shorter) / STEPS)


if __name__ == "__main__":
    main(*sys.argv[1:])
