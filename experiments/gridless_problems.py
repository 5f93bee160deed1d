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


def manufactured(domain: Study, exact: str, left: str, points: int = 512) -> Study:
    """The equation `left` = f and the conditions that have this `exact` solution."""
    terms = {
        "pde": term(f"{left} = exact({left})", points=points),
        "walls": term("u = exact(u)", "boundary", 256),
    }
    if "t" in domain:
        terms["start"] = term("u = exact(u)", "t = 0", 256)
    return {"domain": domain, "exact": {"u": exact}, "terms": terms}


def ripples(d: int, waves: float, points: int = 512) -> Study:
    """A cubic reaction in `d` coordinates, whose solution has a wave along each."""
    exact = f"sum(sin({waves}*pi*x[i]), i, 1, {d})/{d}"
    return manufactured({f"x1-x{d}": [0, 1]}, exact, "u^3 - laplace(u)", points)


def warm_cube() -> Study:
    domain = {name: [0, 1] for name in "xyzt"}
    return manufactured(domain, "exp(-t)*cos(x + 2*y)*sin(1 + z)", "u_t - laplace(u)/5 + u^2")


def drifting_cube(speed: float) -> Study:
    """Transport along the diagonal of a periodic cube."""
    exact = f"sin(x + y + z - {3 * speed}*t)"
    terms = {f"ring_{name}": {"periodic": name, "points": 128} for name in "xyz"} | {
        "pde": term(f"u_t + {speed}*(u_x + u_y + u_z) = 0", points=1024),
        "start": term("u = exact(u)", "t = 0", 256),
    }
    domain = {name: [0, "2*pi"] for name in "xyz"} | {"t": [0, 1]}
    return {"domain": domain, "exact": {"u": exact}, "terms": terms}


def membrane_over_waves(least: float, most: float) -> Study:
    """A screened Poisson equation, with the two wave numbers of its load as inputs."""
    domain = {"x": [0, 1], "y": [0, 1], "m": [least, most], "n": [least, most]}
    study = manufactured(domain, "sin(m*x)*cos(n*y)", "u - laplace(u)")
    return study | {"parameters": ["m", "n"]}


def spring_over_frequency(least: float, most: float) -> Study:
    """A damped spring, with its frequency, its damping and its first stretch as inputs."""
    return {
        "domain": {"t": [0, 1], "w": [least, most], "g": [0.2, 1], "a": [0.5, 1]},
        "parameters": ["w", "g", "a"],
        "exact": {"u": "a*exp(-g*t)*(cos(w*t) + g/w*sin(w*t))"},
        "terms": {
            "ode": term("u_tt + 2*g*u_t + (w^2 + g^2)*u = 0", points=512),
            "start": term(["u = a", "u_t = 0"], "t = 0", 128),
        },
    }


def spring_from_readings(frequency: float, count: int, noise: float) -> Study:
    """The stiffness k and the damping c of a spring, with no initial condition."""
    domain = {"t": [0, 2]}
    seen = measurements(domain, count, noise, u=lambda t: np.exp(-t / 2) * np.cos(frequency * t))
    return {
        "domain": domain,
        "unknowns": {"k": 3.0, "c": 0.5},
        "exact": {"u": f"exp(-t/2)*cos({frequency}*t)"},
        "terms": {"ode": term("u_tt + c*u_t + k*u = 0", points=128), "seen": seen},
    }


def source_field(count: int, noise: float) -> Study:
    """The heat source in a plate, from its temperatures."""
    domain = {"x": [0, 1], "y": [0, 1]}
    seen = measurements(domain, count, noise, u=lambda x, y: np.sin(2 * x) * np.exp(y))
    return {
        "fields": ["u", "f"],
        "domain": domain,
        "exact": {"u": "sin(2*x)*exp(y)", "f": "3*sin(2*x)*exp(y)"},
        "terms": {
            "pde": term("-laplace(u) = f", points=256),
            "walls": term("u = exact(u)", "boundary", 128),
            "seen": seen,
        },
    }


def heat_from_later_data(count: int, noise: float) -> Study:
    """A rod whose first temperature nobody has measured."""

    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return sum(np.sin(n * np.pi * x) * np.exp(-((n * np.pi) ** 2) * t / 20) / n for n in (1, 2))

    return {
        "domain": {"x": [0, 1], "t": [0, 1]},
        "exact": {"u": "sin(pi*x)*exp(-pi^2*t/20) + sin(2*pi*x)*exp(-pi^2*t/5)/2"},
        "terms": {
            "pde": term("u_t = u_xx/20", points=256),
            "ends": term("u = 0", "boundary", 64),
            "seen": measurements({"x": [0, 1], "t": [0.2, 1]}, count, noise, u=solution),
        },
    }
