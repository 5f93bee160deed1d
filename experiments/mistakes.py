"""Problems with a mistake in their statement, or a trap, each of a kind that users make."""

from collections.abc import Callable
from typing import Any

import numpy as np
from public_problems import Study, term

LINE, SQUARE = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}
STRIP = {"x": [0, 1], "t": [0, 1]}


def _study(
    domain: Study, exact: str | None, unknowns: Study | None = None, **terms: Study
) -> Study:
    known = {"exact": {"u": exact}} if exact else {}
    return {"domain": domain, "terms": terms, "unknowns": unknowns or {}} | known


def _ends(equation: str = "u = 0", on: str = "boundary") -> Study:
    return {"equation": equation, "on": on}


def _measured(names: str, solution: Callable[..., Any], count: int, noise: float) -> Study:
    random = np.random.default_rng(count)
    places = random.uniform(size=(len(names), count))
    seen = solution(*places) + noise * random.standard_normal(count)
    return term("u = seen", points=dict(zip(names, places, strict=True)) | {"seen": seen})


def insulated() -> Study:
    """Heat goes in, and none comes out."""
    pde = term("-laplace(u) = 2 + 10*cos(pi*x)", points=256)
    pin = term("u = 0", points=[[0.3, 0.3]])
    return _study(SQUARE, None, pde=pde, walls=term("dn(u) = 0", "boundary", 64), pin=pin)


def three_conditions() -> Study:
    pde = term("u_xx + u = x", points=64)
    return _study(LINE, None, pde=pde, ends=_ends("u = 1"), slope=_ends("u_x = 2", "x = 0"))


def both_ends_of_time() -> Study:
    return _study(
        STRIP,
        None,
        pde=term("u_t = 0.1*u_xx", points=256),
        start=term("u = sin(pi*x)", "t = 0", 48),
        end=term("u = sin(pi*x)", "t = 1", 48),
        ends=term("u = 0", "boundary", 48),
    )


def heat_with_one_end() -> Study:
    pde, start = term("u_t = 0.3*u_xx", points=256), term("u = sin(pi*x)", "t = 0", 48)
    return _study(STRIP, None, pde=pde, start=start, left=term("u = 0", "x = 0", 32))


def wave_without_speed() -> Study:
    pde, start = term("u_tt = u_xx", points=256), term("u = sin(pi*x)", "t = 0", 48)
    return _study(
        STRIP | {"t": [0, 0.8]}, None, pde=pde, start=start, ends=term("u = 0", "boundary", 48)
    )


def narrow_load(width: float, place: float) -> Study:
    z = f"((x - {place})/({width}*sqrt(2)))"
    ramp = f"((x - {place})*(1 + erf({z}))/2 + {width}/sqrt(2*pi)*exp(-{z}^2))"
    pde = term(f"-u_xx = exp(-{z}^2)/({width}*sqrt(2*pi))", points=128)
    return _study(LINE, f"{1 - place}*x - {ramp}", pde=pde, ends=_ends())


def hot_spot(width: float) -> Study:
    exact = f"-log((x - 0.4)^2 + (y - 0.55)^2 + {width}^2)/(4*pi)"
    pde = term("laplace(u) = exact(laplace(u))", points=256)
    return _study(SQUARE, exact, pde=pde, walls=term("u = exact(u)", "boundary", 64))


def quench(diffusivity: float) -> Study:
    """A warm rod whose end is cold from the start."""
    exact = f"erf(x/(2*sqrt({diffusivity}*t + 1e-14)))"
    return _study(
        STRIP,
        exact,
        pde=term(f"u_t = {diffusivity}*u_xx", points=256),
        start=term("u = 1", "t = 0", 48),
        cold=term("u = 0", "x = 0", 32),
        far=term("u = exact(u)", "x = 1", 32),
    )


def stepped_wall() -> Study:
    exact = "atan2(y + 1e-12, x - 0.45)/pi"
    pde = term("laplace(u) = 0", points=256)
    return _study(SQUARE, exact, pde=pde, walls=term("u = exact(u)", "boundary", 128))


def logistic(end: float, start: float) -> Study:
    exact = f"1/(1 + {1 / start - 1}*exp(-t))"
    ode = term("u_t = u*(1 - u)", points=128)
    return _study({"t": [0, end]}, exact, ode=ode, start=_ends(f"u = {start}", "t = 0"))


def bistable(end: float) -> Study:
    ode, exact = term("u_t = u - u^3", points=128), "1/sqrt(1 + 2499*exp(-2*t))"
    return _study({"t": [0, end]}, exact, ode=ode, start=_ends("u = 0.02", "t = 0"))


def decay_rate(rate: float, unit: float) -> Study:
    """The unknown k is `rate` / `unit`."""
    ode, data = term(f"u_t = -{unit}*k*u", points=64), term("u = exact(u)", points=16)
    return _study(
        {"t": [0, 1]}, f"exp(-{rate}*t)", {"k": 1.0}, ode=ode, data=data | {"weight": 100}
    )


def diffusivity(true: float, count: int, noise: float) -> Study:
    def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * x) * np.exp(-true * np.pi**2 * t)

    return _study(
        STRIP,
        f"sin(pi*x)*exp(-{true}*pi^2*t)",
        {"k": 0.5},
        pde=term("u_t = k*u_xx", points=256),
        start=term("u = sin(pi*x)", "t = 0", 32),
        ends=term("u = 0", "boundary", 32),
        data=_measured("xt", solution, count, noise),
    )


def speed(true: float, count: int, noise: float) -> Study:
    """With data in place of any condition."""
    data = _measured("xt", lambda x, t: np.sin(3 * (x - true * t)), count, noise)
    pde = term("u_t + k*u_x = 0", points=256)
    return _study(STRIP, f"sin(3*(x - {true}*t))", {"k": 1.0}, pde=pde, data=data)


def conductivity(true: float) -> Study:
    """With a load in units in which the unknown is far from 1."""
    pde, data = term(f"-k*u_xx/{true} = pi^2*sin(pi*x)", points=64), term("u = exact(u)", points=16)
    return _study(LINE, "sin(pi*x)", {"k": 1.0}, pde=pde, data=data | {"weight": 100})
