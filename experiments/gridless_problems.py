"""Problems for which people choose a PINN over a grid: parametric, inverse, or of many coordinates.

Each has a closed form, which only scores the diagnosis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from public_problems import Study, term

FLOW = [
    "u*u_x + v*u_y + p_x = nu*laplace(u)",
    "u*v_x + v*v_y + p_y = nu*laplace(v)",
    "u_x + v_y = 0",
]


def measurements(
    domain: Study, count: int, noise: float, seed: int = 0, **fields: Callable[..., Any]
) -> Study:
    """A term of these `fields` at random points, with Gaussian noise."""
    places = {n: np.random.default_rng([count, k]).uniform(*ends, count)
              for k, (n, ends) in enumerate(domain.items())}  # fmt: skip
    random = np.random.default_rng(seed)
    seen = {f"{n}m": f(**places) + noise * random.standard_normal(count) for n, f in fields.items()}
    return term([f"{name} = {name}m" for name in fields], points=places | seen)


def gradient_dependent(d: int) -> Study:
    """An equation whose drift depends on the solution, solved backwards from t = 0.5."""
    drift = f"(u/16 - 1/{d} - 1/32)*sum(diff(u, x[i]), i, 1, {d})"
    return {
        "domain": {f"x1-x{d}": [-0.5, 0.5], "t": [0, 0.5]},
        "exact": {"u": f"1/(1 + exp(-t - sum(x[i], i, 1, {d})))"},
        "terms": {
            "pde": term(f"u_t + {drift} + laplace(u)/32 = 0", points=256),
            "end": term("u = exact(u)", "t = 0.5", 256),
            "walls": term("u = exact(u)", "boundary", 256),
        },
    }


def conductivity_field(count: int = 2500, noise: float = 0.1) -> Study:
    """PINNacle's PInv, with the source that its solution has, and with scattered data."""
    domain, left = {"x": [0, 1], "y": [0, 1]}, "-div(a*grad(u))"
    seen = measurements(domain, count, noise, u=lambda x, y: np.sin(np.pi * x) * np.sin(np.pi * y))
    return {
        "fields": ["u", "a"],
        "domain": domain,
        "exact": {"u": "sin(pi*x)*sin(pi*y)", "a": "1/(1 + x^2 + y^2 + (x - 1)^2 + (y - 1)^2)"},
        "terms": {
            "pde": term(f"{left} = exact({left})", points=512),
            "rim": term("a = exact(a)", "boundary", 128),
            "seen": seen,
        },
    }


def vortex_from_data(count: int = 300, noise: float = 0.0, nu: float = 0.1) -> Study:
    """The Taylor–Green vortex with an unknown viscosity, from velocities and with no walls."""
    domain = {"x": [0, 3], "y": [0, 3], "t": [0, 2]}
    decay = f"exp(-2*{nu}*t)"
    seen = measurements(
        domain,
        count,
        noise,
        u=lambda x, y, t: -np.cos(x) * np.sin(y) * np.exp(-2 * nu * t),
        v=lambda x, y, t: np.sin(x) * np.cos(y) * np.exp(-2 * nu * t),
    )
    equations = [f"u_t + {FLOW[0]}", f"v_t + {FLOW[1]}", FLOW[2]]
    return {
        "fields": ["u", "v", "p"],
        "judge": ["u", "v"],
        "domain": domain,
        "unknowns": {"nu": 0.3},
        "exact": {"u": f"-cos(x)*sin(y)*{decay}", "v": f"sin(x)*cos(y)*{decay}"},
        "terms": {"flow": term(equations, points=300), "seen": seen},
    }


def burgers_over_viscosity(least: float = 0.02) -> Study:
    """A travelling front, with its viscosity and its speed as inputs."""
    return {
        "domain": {"x": [-1, 1], "t": [0, 1], "nu": [least, 10 * least], "c": [0.1, 0.5]},
        "parameters": ["nu", "c"],
        "exact": {"u": "c - tanh((x - c*t)/(4*nu))/2"},
        "terms": {
            "pde": term("u_t + u*u_x = nu*u_xx", points=1024),
            "start": term("u = exact(u)", "t = 0", 256),
            "ends": term("u = exact(u)", "boundary", 128),
        },
    }


def kovasznay_over_reynolds() -> Study:
    return {
        "fields": ["u", "v", "p"],
        "judge": ["u", "v"],
        "domain": {"x": [-0.5, 1], "y": [-0.5, 0.5], "Re": [20, 60]},
        "parameters": ["Re"],
        "define": {"nu": "1/Re", "k": "Re/2 - sqrt(Re^2/4 + 4*pi^2)"},
        "exact": {"u": "1 - exp(k*x)*cos(2*pi*y)", "v": "k/(2*pi)*exp(k*x)*sin(2*pi*y)"},
        "terms": {
            "flow": term(FLOW, points=512),
            "walls": term(["u = exact(u)", "v = exact(v)"], "boundary", 256),
        },
    }


def convection_over_speed(least: float, most: float) -> Study:
    """A wave whose speed, height and phase are inputs. Fast ones collapse to zero."""
    domain = {"x": [0, "2*pi"], "t": [0, 1], "c": [least, most], "a": [0.5, 1], "s": [0, 1]}
    return {
        "domain": domain,
        "parameters": ["c", "a", "s"],
        "exact": {"u": "a*sin(x - c*t + s)"},
        "terms": {
            "pde": term("u_t + c*u_x = 0", points=512),
            "start": term("u = exact(u)", "t = 0", 256),
            "ring": {"periodic": "x", "points": 128},
        },
    }


def growth_from_a_seed(end: float, seed: float) -> Study:
    """Logistic growth with three inputs. The unstable state u = 0 nearly meets every term."""
    domain = {"t": [0, end], "r": [0.8, 1.2], "k": [1, 2], "s": [seed, 2 * seed]}
    return {
        "domain": domain,
        "parameters": ["r", "k", "s"],
        "exact": {"u": "k/(1 + (k/s - 1)*exp(-r*t))"},
        "terms": {
            "ode": term("u_t = r*u*(1 - u/k)", points=512),
            "start": term("u = s", "t = 0", 128),
        },
    }


def reaction_rate(rate: str, count: int, noise: float, seed: int = 0) -> Study:
    """A reaction rate that varies along a rod, from noisy values of the concentration."""
    domain, left = {"x": [0, 1]}, "q*u - u_xx/10"
    return {
        "fields": ["u", "q"],
        "domain": domain,
        "exact": {"u": "sin(pi*x)", "q": rate},
        "terms": {
            "pde": term(f"{left} = exact({left})", points=64),
            "ends": {"equation": "u = 0", "on": "boundary"},
            "seen": measurements(domain, count, noise, seed, u=lambda x: np.sin(np.pi * x)),
        },
    }
