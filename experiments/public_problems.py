"""The benchmarks of PINNacle (Hao et al., 2023) and of jaxpi (Wang et al.), as studies.

They have no network and no training. A reference solution is a file in `folder`, which has the
sub-folders `pinnacle` and `jaxpi2` with those projects' data, and `computed` with more exact ones.
"""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

Study = dict[str, Any]

_STUDIES = Path(__file__).parent / "studies"
_FIVE = [f"x{k}" for k in "abcde"]


def term(equation: Any, on: Any = None, points: Any = 1024) -> Study:
    return {"equation": equation, "points": points} | ({"on": on} if on else {})


def _carved(name: str, exact: Study) -> Study:
    study = tomllib.loads((_STUDIES / f"{name}.toml").read_text())
    terms = {n: {k: v for k, v in t.items() if k != "weight"} for n, t in study["terms"].items()}
    kept = {key: study[key] for key in ("fields", "region", "domain", "shapes") if key in study}
    return kept | {"terms": terms, "exact": exact}


def _ring(equation: str, start: str, x: list[Any], end: float, exact: Any) -> Study:
    terms = {"pde": term(equation), "start": term(f"u = {start}", "t = 0", 256)}
    domain, network = {"x": x, "t": [0, end]}, {"periodic": "x"}
    return {"domain": domain, "terms": terms, "exact": {"u": exact}, "network": network}


def _grid(path: Path, times: int | None = None) -> Study:
    """The first `times` of a jaxpi file, as columns."""
    found = scipy.io.loadmat(path)
    x, t = np.meshgrid(found["x"].ravel(), found["t"].ravel()[:times])
    columns = {"x": x.ravel(), "t": t.ravel(), "u": found["usol"][:times].ravel()}
    return {"table": columns}


def problems(folder: Path) -> dict[str, Study]:
    def table(name: str, **keys: Any) -> Study:
        return {"table": {"file": str(folder.absolute() / name), **keys}}

    square, unit = {"x": [-1, 1], "y": [-1, 1]}, {"x": [0, 1], "y": [0, 1]}
    flow = _carved("back_step", dict.fromkeys("uvp", table("pinnacle/ns_0_obstacle.csv")))
    cavity = table("pinnacle/lid_driven_a4.dat", names=list("xyuvp"))
    sines, radius = (" + ".join(f.format(x) for x in _FIVE) for f in ("sin(pi*{}/2)", "{}^2"))
    places = np.loadtxt(folder / "pinnacle/heatinv_points.dat")
    x, y, t = places.T
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(x))
    seen = {
        "x": x,
        "y": y,
        "t": t,
        "seen": np.exp(-t) * np.sin(np.pi * x) * np.sin(np.pi * y) + noise,
    }
    return {
        "Burgers1d": {
            "domain": {"x": [-1, 1], "t": [0, 1]},
            "exact": {"u": table("computed/burgers1d_cole_hopf.csv")},
            "terms": {
                "pde": term("u_t + u*u_x = 0.01/pi*u_xx", points=2048),
                "start": term("u = -sin(pi*x)", "t = 0", 128),
                "ends": term("u = 0", "boundary", 64),
            },
        },
        "Poisson2d-C": _carved(
            "poisson2d_c", {"u": table("pinnacle/poisson1_cg_data.dat", names=list("xyu"))}
        ),
        "Poisson2d-CG": _carved(
            "poisson2d_cg", {"u": table("pinnacle/poisson_boltzmann2d.dat", names=list("xyu"))}
        ),
        "Heat2d-MS": {
            "domain": unit | {"t": [0, 5]},
            "exact": {"u": "exp(-1.0016*t)*sin(20*pi*x)*sin(pi*y)"},
            "terms": {
                "pde": term("u_t = u_xx/(500*pi)^2 + u_yy/pi^2"),
                "start": term("u = sin(20*pi*x)*sin(pi*y)", "t = 0", 512),
                "walls": term("u = 0", "boundary", 256),
            },
        },
        "Heat2d-LT": {
            "domain": unit | {"t": [0, 100]},
            "exact": {"u": table("computed/heat_longtime_spectral.npz")},
            "terms": {
                "pde": term(
                    "u_t = 0.001*laplace(u)"
                    " + 5*sin(u^2)*(1 + 2*sin(pi*t/4))*sin(4*pi*x)*sin(2*pi*y)"
                ),
                "start": term("u = sin(4*pi*x)*sin(3*pi*y)", "t = 0", 256),
                "walls": term("u = 0", "boundary", 256),
            },
        },
        "NS2d-C": {
            "fields": flow["fields"],
            "domain": unit,
            "exact": dict.fromkeys("uvp", cavity),
            "terms": {
                "flow": flow["terms"]["flow"],
                "lid": term(["u = 4*x*(1 - x)", "v = 0"], "y = 1", 32),
                "walls": term(["u = 0", "v = 0"], ["x = 0", "x = 1", "y = 0"], 96),
                "gauge": term("p = 0", points=[[0, 0]]),
            },
        },
        "NS2d-CG": flow,
        "Wave1d": {
            "domain": {"x": [0, 1], "t": [0, 1]},
            "exact": {"u": "sin(pi*x)*cos(2*pi*t) + sin(4*pi*x)*cos(8*pi*t)/2"},
            "terms": {
                "pde": term("u_tt = 4*u_xx"),
                "start": term("u = sin(pi*x) + sin(4*pi*x)/2", "t = 0", 128),
                "rest": term("u_t = 0", "t = 0", 128),
                "ends": term("u = 0", "boundary", 128),
            },
        },
        "Poisson5D": {
            "domain": {x: [0, 1] for x in _FIVE},
            "exact": {"u": sines},
            "terms": {
                "pde": term(f"-laplace(u) = pi^2/4*({sines})"),
                "walls": term(f"u = {sines}", "boundary", 512),
            },
        },
        "Heat5D": {
            "domain": {x: [-1, 1] for x in _FIVE} | {"t": [0, 1]},
            "shapes": {"ball": {"ball": dict.fromkeys(_FIVE, 0), "radius": 1}},
            "region": "ball",
            "define": {"g": f"exp(({radius})/2 + t)"},
            "exact": {"u": "g"},
            "terms": {
                "pde": term(f"u_t = laplace(u)/5 - ({radius})/5*g"),
                "start": term("u = g", "t = 0", 256),
                "flux": term("dn(u) = g", "ball", 512),
            },
        },
        "HInv": {
            "fields": ["u", "a"],
            "domain": square | {"t": [0, 1]},
            "define": {
                "S": "sin(pi*x)*sin(pi*y)",
                "f": "exp(-t)*((4*pi^2 - 1)*S + pi^2*(2*S^2 - (cos(pi*x)*sin(pi*y))^2"
                " - (sin(pi*x)*cos(pi*y))^2))",
            },
            "exact": {"u": "exp(-t)*S", "a": "2 + S"},
            "terms": {
                "pde": term(["u_t - div(a*grad(u)) = f", "a_t = 0"]),
                "data": term("u = seen", points=seen),
                "edge": term("a = 2", "boundary", 256),
            },
        },
        "Allen-Cahn": _ring(
            "u_t = 1e-4*u_xx + 5*u - 5*u^3",
            "x^2*cos(pi*x)",
            [-1, 1],
            1,
            _grid(folder / "jaxpi2/allen_cahn.mat"),
        ),
        "KdV": _ring(
            "u_t + u*u_x + 0.022^2*u_xxx = 0",
            "cos(pi*x)",
            [-1, 1],
            1,
            _grid(folder / "jaxpi2/kdv.mat"),
        ),
        "Kuramoto-Sivashinsky": _ring(
            "u_t + 100/16*u*u_x + 100/16^2*u_xx + 100/16^4*u_xxxx = 0",
            "cos(x)*(1 + sin(x))",
            [0, "2*pi"],
            0.344,
            _grid(folder / "jaxpi2/ks_chaotic.mat", 87),
        ),
        "Advection": _ring("u_t + 50*u_x = 0", "sin(x)", [0, "2*pi"], 2, "sin(x - 50*t)"),
    }
