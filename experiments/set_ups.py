"""Problems on which forecasts are scored. No calibration set-up is in the scored list."""

from typing import Any

Study = dict[str, Any]

UNIT = {"x": [0, 1]}
SQUARE = {"x": [0, 1], "y": [0, 1]}
STRIP = {"x": [0, 1], "t": [0, 1]}


def _study(domain: Study, exact: str, left: str, points: int, **conditions: Study) -> Study:
    """`left = exact(left)` inside, with the exact values on the boundary unless told otherwise."""
    terms = {"pde": {"equation": f"{left} = exact({left})", "points": points}}
    edge = {
        "equation": "u = exact(u)",
        "on": ["boundary"] + ["t = 0"] * ("t" in domain),
        "points": 60,
    }
    return {
        "domain": domain,
        "exact": {"u": exact},
        "terms": terms | (conditions or {"edge": edge}),
        "network": {"depth": 2, "width": 32, "parameterization": "standard"},
        "training": {"optimizer": "adam", "steps": 4000},
    }


def _with(study: Study, **tables: Study) -> Study:
    return study | {name: study.get(name, {}) | table for name, table in tables.items()}


def poisson(k: float, points: int = 128, factor: float = 1) -> Study:
    return _study(UNIT, f"sin({k}*pi*x)", f"-{factor}*u_xx", points)


def two_scales(k: float) -> Study:
    return _study(UNIT, f"sin(2*pi*x) + 0.2*sin({k}*pi*x)", "-u_xx", 128)


def helmholtz(k: float) -> Study:
    return _study(UNIT, f"sin({k}*x)", f"u_xx + {k}^2*u", 128)


def layer(width: float) -> Study:
    return _study(UNIT, f"exp((x - 1)/{width})", f"-{width}*u_xx + u_x", 128)


def front(steepness: float) -> Study:
    return _study(UNIT, f"tanh({steepness}*(x - 0.5))", "u_xx + u - u^3", 128)


def plate(a: float, b: float, points: int = 256) -> Study:
    return _study(SQUARE, f"sin({a}*pi*x)*sin({b}*pi*y)", "-laplace(u)", points)


def peak(sharpness: float, points: int) -> Study:
    return _study(SQUARE, f"exp(-{sharpness}*((x - 0.5)^2 + (y - 0.5)^2))", "-laplace(u)", points)


def heat(k: float, conductivity: float) -> Study:
    exact = f"exp(-{conductivity}*({k}*pi)^2*t)*sin({k}*pi*x)"
    return _study(STRIP, exact, f"u_t - {conductivity}*u_xx", 256)


def convection(beta: float) -> Study:
    start = {"equation": "u = sin(x)", "on": "t = 0", "points": 48}
    domain, ring = {"x": [0, "2*pi"], "t": [0, 1]}, {"periodic": "x", "points": 32}
    return _study(domain, f"sin(x - {beta}*t)", f"u_t + {beta}*u_x", 256, start=start, ring=ring)


def wave(speed: float) -> Study:
    study = _study(STRIP, f"sin(pi*x)*cos({speed}*pi*t)", f"u_tt - {speed}^2*u_xx", 256)
    return _with(study, terms={"rest": {"equation": "u_t = 0", "on": "t = 0", "points": 32}})


def _descent(study: Study) -> Study:
    network = {"parameterization": "ntk", "depth": 1, "width": 256, "scale_inputs": True}
    return _with(study, network=network, training={"optimizer": "gd"})


def _fourier(study: Study, scale: float) -> Study:
    return _with(study, network={"fourier_scales": [scale], "fourier_features": 32})


CALIBRATION = {
    "poisson 1.5": poisson(1.5),
    "poisson 3": poisson(3),
    "poisson 5": poisson(5),
    "poisson 12": poisson(12),
    "poisson 3, 4 points": poisson(3, 4),
    "poisson 1.5, gd": _descent(poisson(1.5)),
    "poisson 9, Fourier 2": _fourier(poisson(9), 2),
    "helmholtz 4": helmholtz(4),
    "helmholtz 11": helmholtz(11),
    "layer 0.1": layer(0.1),
    "front 8": front(8),
    "plate 1 × 1.5": plate(1, 1.5),
    "plate 3 × 3": plate(3, 3),
    "heat 1.5": heat(1.5, 0.1),
    "convection 3": convection(3),
    "convection 25": convection(25),
    "wave 0.8": wave(0.8),
    "wave 2.5": wave(2.5),
}
SCORED = {
    **{f"poisson {k}": poisson(k) for k in (1, 2, 4, 8, 20)},
    "poisson 6, 6 points": poisson(6, 6),
    "poisson 2, units 1e4": poisson(2, factor=1e4),
    "poisson 2, units 1e-4": poisson(2, factor=1e-4),
    "poisson 1, gd": _descent(poisson(1)),
    "poisson 7, gd": _descent(poisson(7)),
    "poisson 1, relu": _with(poisson(1), network={"activation": "relu"}),
    "poisson 2, step 0.5": _with(poisson(2), training={"learning_rate": 0.5}),
    "poisson 2, L-BFGS": _with(poisson(2), training={"optimizer": "lbfgs", "steps": 1000}),
    "poisson 6, Fourier 1": _fourier(poisson(6), 1),
    "two scales 30": two_scales(30),
    **{f"helmholtz {k}": helmholtz(k) for k in (2, 20)},
    **{f"layer {width}": layer(width) for width in (0.2, 0.01)},
    **{f"front {steepness}": front(steepness) for steepness in (3, 30)},
    "plate 1 × 1": plate(1, 1),
    "plate 1 × 4": plate(1, 4),
    "plate 2 × 2, Fourier 6": _fourier(plate(2, 2, 64), 6),
    "heat 1": heat(1, 0.2),
    "heat 6": heat(6, 0.005),
    **{f"convection {beta}": convection(beta) for beta in (1, 10, 40)},
    **{f"wave {speed}": wave(speed) for speed in (0.5, 1.5, 4)},
}
