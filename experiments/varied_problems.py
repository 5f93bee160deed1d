"""Forward, parametric and inverse problems from many fields, for the scorecard's tuning runs.

Each closed form only scores the diagnosis. A problem without one has no solution, or many.
"""

import numpy as np
from gridless_problems import manufactured, measurements
from public_problems import Study, term
from study_parts import at, exact_on, forced, posed

LINE, SQUARE = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}


# ---- Forward problems in one or two coordinates ----


def beam(clamped: bool = True) -> Study:
    """Without its slopes, the beam has two conditions too few."""
    ends = at("boundary", "u = 0", "u_x = 0") if clamped else at("boundary", "u = 0")
    load = term("u_xxxx = 16*exp(x)*(x^4 + 14*x^3 + 49*x^2 + 32*x - 12)", points=96)
    return posed(LINE, "16*exp(x)*x^2*(1 - x)^2" if clamped else None, load=load, ends=ends)


def tapered_rod(size: float = 1, start: float = 0) -> Study:
    place = f"(x - {start})"
    exact, left = f"{size}*{place}*cos(4*{place})", f"-diff(exp({place})*u_x, x)"
    ends = at("boundary", "u = exact(u)")
    return posed({"x": [start, start + 1]}, exact, pde=forced(left, 96), ends=ends)


def chirp(rate: float) -> Study:
    ends = at("boundary", "u = exact(u)")
    return posed(LINE, f"cos({rate}*x + {rate}*x^2/4)", pde=forced("u - u_xx", 256), ends=ends)


def turning_point(width: float) -> Study:
    pde, ends = term(f"{width}^2*u_xx + 2*x*u_x = 0", points=128), at("boundary", "u = exact(u)")
    return posed({"x": [-1, 1.5]}, f"erf(x/{width})", pde=pde, ends=ends)


def leaking_rod() -> Study:
    """More heat leaves through the ends than the source gives."""
    pde, pin = term("-u_xx = exp(x)", points=64), term("u = 1", points=[[0.5]])
    return posed(LINE, None, pde=pde, ends=at("boundary", "dn(u) = -3"), pin=pin)


def free_string() -> Study:
    """An eigenproblem with nothing that fixes its amplitude."""
    pde = term("u_xx + 4*pi^2*u = 0", points=64)
    return posed(LINE, None, pde=pde, ends=at("boundary", "u = 0"))


def riccati(end: float, delay: float) -> Study:
    ode, start = term("u_t = 1 - u^2", points=128), at("t = 0", "u = exact(u)")
    return posed({"t": [0, end]}, f"tanh(t - {delay})", ode=ode, start=start)


def limit_cycle(speed: float) -> Study:
    pull = "(1 - u^2 - v^2)"
    odes = term([f"u_t = u*{pull} - {speed}*v", f"v_t = v*{pull} + {speed}*u"], points=256)
    exact = {"u": f"cos({speed}*t)", "v": f"sin({speed}*t)"}
    return posed({"t": [0, 2]}, exact, odes=odes, start=at("t = 0", "u = 1", "v = 0"))


def fisher() -> Study:
    pde = term("u_t = u_xx + 6*u*(1 - u)", points=256)
    edge = exact_on(["boundary", "t = 0"], 96)
    return posed({"x": [-2, 4], "t": [0, 0.6]}, "1/(1 + exp(x - 5*t))^2", pde=pde, edge=edge)


def kink() -> Study:
    return posed(
        {"x": [-3, 3], "t": [0, 2]},
        "4*atan(exp((x - 0.6*t)/0.8))",
        pde=term("u_tt - u_xx + sin(u) = 0", points=384),
        start=term(["u = exact(u)", "u_t = exact(u_t)"], "t = 0", 64),
        ends=exact_on("boundary"),
    )


def soliton() -> Study:
    """The real and the imaginary part of a solution of the cubic Schrödinger equation."""
    power = "(u^2 + v^2)"
    return posed(
        {"x": [-4, 4], "t": [0, 2]},
        {"u": "cos(t/2)/cosh(x)", "v": "sin(t/2)/cosh(x)"},
        pde=term([f"v_t = u_xx/2 + {power}*u", f"-u_t = v_xx/2 + {power}*v"], points=384),
        edge=exact_on(["boundary", "t = 0"], 128, "uv"),
    )


def dispersive_wave(speed: float) -> Study:
    return posed(
        {"x": [0, "2*pi"], "t": [0, 1]},
        f"cos(x - {speed - 0.5}*t)",
        {"network": {"periodic": "x"}},
        pde=term(f"u_t + {speed}*u_x + u_xxx/2 = 0", points=384),
        start=term("u = cos(x)", "t = 0", 64),
    )


def liouville(points: int = 256) -> Study:
    exact = "log(8*2.5/(2.5 - x^2 - y^2)^2)"
    pde = term("laplace(u) = exp(u)", points=points)
    return posed(SQUARE, exact, pde=pde, walls=exact_on("boundary"))


def cylinder() -> Study:
    """The potential of a flow around a cylinder."""
    shapes = {"body": {"ball": {"x": 0, "y": 0}, "radius": 0.5}}
    return posed(
        {"x": [-2, 2], "y": [-1.5, 1.5]},
        "x + x/(4*(x^2 + y^2))",
        {"shapes": shapes, "region": "domain - body"},
        pde=term("laplace(u) = 0", points=384),
        far=exact_on("domain", 96),
        slip=term("dn(u) = 0", "body", 48),
    )


def creeping_flow() -> Study:
    exact = {"u": "sin(2*x)*cos(2*y)", "v": "-cos(2*x)*sin(2*y)", "p": "x*y^2"}
    lefts = ["p_x - laplace(u)", "p_y - laplace(v)", "u_x + v_y"]
    flow = term([f"{left} = exact({left})" for left in lefts], points=256)
    walls = exact_on("boundary", 96, "uv")
    return posed(SQUARE, exact, {"judge": ["u", "v"]}, flow=flow, walls=walls)


def checked_sheet(waves: float, points: int) -> Study:
    pde = forced("-u_xx - 3*u_yy + u_x", points)
    exact = f"cos({waves}*(x + y/2)) + sin({waves}*y)/2"
    return posed(SQUARE, exact, pde=pde, walls=exact_on("boundary", 128))


# ---- More than three coordinates ----


def phase_field(d: int, points: int = 512) -> Study:
    exact = f"tanh(sum(x[i]*cos(i), i, 1, {d})) + x1*x{d}/2"
    return manufactured({f"x1-x{d}": [-1, 1]}, exact, "laplace(u) + u - u^3", points)


def regulator(d: int) -> Study:
    """The Hamilton–Jacobi–Bellman equation of a linear-quadratic regulator."""
    squares = f"sum(x[i]^2, i, 1, {d})"
    slopes = f"sum(diff(u, x[i])^2, i, 1, {d})"
    return posed(
        {f"x1-x{d}": [-1, 1], "t": [0, 1]},
        f"{squares}/(3 - 2*t)/2 + {d}/20*log(3 - 2*t)",
        pde=term(f"u_t + laplace(u)/10 - {slopes} = 0", points=512),
        end=exact_on("t = 1", 256),
        walls=exact_on("boundary", 256),
    )


def fokker_planck() -> Study:
    """The density of an Ornstein–Uhlenbeck process in three dimensions."""
    spread = "(1 - exp(-2*t)/2)"
    return posed(
        {name: [-1.5, 1.5] for name in "xyz"} | {"t": [0, 1]},
        f"exp(-(x^2 + y^2 + z^2)/(2*{spread}))/{spread}^1.5",
        pde=term("u_t = 3*u + x*u_x + y*u_y + z*u_z + laplace(u)", points=768),
        start=exact_on("t = 0", 256),
        walls=exact_on("boundary", 256),
    )


def sound(waves: float) -> Study:
    return posed(
        {name: [0, 1] for name in "xyzt"},
        f"cos({waves}*(2*x + 2*y + z - 3*t)/3)",
        pde=term("u_tt = laplace(u)", points=768),
        start=term(["u = exact(u)", "u_t = exact(u_t)"], "t = 0", 256),
        walls=exact_on("boundary", 384),
    )


# ---- Parameters as inputs ----


def fin() -> Study:
    """A cooling fin, over its loss along the way, its loss at the tip and its base's warmth."""
    return posed(
        {"x": [0, 1], "m": [0.5, 3], "b": [0.1, 2], "w": [1, 2]},
        "w*(m*cosh(m*(1 - x)) + b*sinh(m*(1 - x)))/(m*cosh(m) + b*sinh(m))",
        {"parameters": ["m", "b", "w"]},
        pde=term("u_xx = m^2*u", points=384),
        base=term("u = w", "x = 0", 96),
        tip=term("u_x + b*u = 0", "x = 1", 96),
    )


def pipe(least: float, most: float) -> Study:
    """Steady transport, over the Péclet number."""
    return posed(
        {"x": [0, 1], "P": [least, most]},
        "(1 - exp(P*(x - 1)))/(1 - exp(-P))",
        {"parameters": ["P"]},
        pde=term("u_xx = P*u_x", points=384),
        ends=exact_on("boundary"),
    )


def option() -> Study:
    """A call with the strike 1, over its volatility and the rate. The time runs from maturity."""
    above = "(log(x) + (r + s^2/2)*t)/(s*sqrt(2*t + 1e-12))"
    below = "(log(x) + (r - s^2/2)*t)/(s*sqrt(2*t + 1e-12))"
    return posed(
        {"x": [0.4, 2], "t": [0, 1], "s": [0.2, 0.5], "r": [0, 0.1]},
        f"x*(1 + erf({above}))/2 - exp(-r*t)*(1 + erf({below}))/2",
        {"parameters": ["s", "r"]},
        pde=term("u_t = s^2*x^2*u_xx/2 + r*x*u_x - r*u", points=512),
        payoff=term("u = (x - 1 + abs(x - 1))/2", "t = 0", 192),
        ends=exact_on("boundary", 128),
    )


def kinetics() -> Study:
    """A turns into B and that into C, over both rates and the first amount."""
    return posed(
        {"t": [0, 2], "j": [2, 3], "k": [0.5, 1], "a": [0.5, 1.5]},
        {"u": "a*exp(-j*t)", "v": "a*j/(k - j)*(exp(-j*t) - exp(-k*t))"},
        {"parameters": ["j", "k", "a"]},
        odes=term(["u_t = -j*u", "v_t = j*u - k*v"], points=384),
        start=term(["u = a", "v = 0"], "t = 0", 128),
    )


def falling(end: float, delay: float) -> Study:
    """A Riccati equation that leaves an unstable state late, over its rate, height and delay."""
    return posed(
        {"t": [0, end], "r": [0.8, 1.2], "h": [1, 1.5], "d": [delay, 1.2 * delay]},
        "h*tanh(r*t - d)",
        {"parameters": ["r", "h", "d"]},
        ode=term("u_t = r*(h - u^2/h)", points=512),
        start=exact_on("t = 0", 128),
    )


# ---- Inverse problems ----


def growth_rate(count: int, noise: float) -> Study:
    """Fisher's equation, whose rate k is 6."""
    study = fisher()
    seen = measurements(study["domain"], count, noise, u=lambda x, t: (1 + np.exp(x - 5 * t)) ** -2)
    terms = study["terms"] | {"pde": term("u_t = u_xx + k*u*(1 - u)", points=256), "seen": seen}
    return study | {"terms": terms, "unknowns": {"k": 4.0}}


def two_rates(count: int, noise: float) -> Study:
    """The rates j = 2 and k = 0.7 of two reactions in a row, from the middle substance alone."""
    domain = {"t": [0, 3]}
    seen = measurements(
        domain, count, noise, v=lambda t: (np.exp(-0.7 * t) - np.exp(-2 * t)) / 0.65
    )
    return posed(
        domain,
        {"u": "exp(-2*t)", "v": "(exp(-0.7*t) - exp(-2*t))/0.65"},
        {"unknowns": {"j": 1.0, "k": 1.0}},
        odes=term(["u_t = -j*u", "v_t = j*u - k*v"], points=96),
        start=at("t = 0", "u = 1", "v = 0"),
        seen=seen,
    )


def plume(count: int, noise: float) -> Study:
    """The wind k = 0.5 that carries a spreading cloud through a cube."""

    def cloud(x: np.ndarray, y: np.ndarray, z: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.exp(-((x - t / 2) ** 2 + y**2 + z**2) / (1 + t)) / (1 + t) ** 1.5

    domain = {name: [-1, 1] for name in "xyz"} | {"t": [0, 1]}
    return posed(
        domain,
        "exp(-((x - t/2)^2 + y^2 + z^2)/(1 + t))/(1 + t)^1.5",
        {"unknowns": {"k": 1.0}},
        pde=term("u_t + k*u_x = laplace(u)/4", points=512),
        edge=exact_on(["boundary", "t = 0"], 384),
        seen=measurements(domain, count, noise, u=cloud),
    )


def stiffness(true: float) -> Study:
    """A string's stiffness k, in units in which it is far from 1."""
    domain = {"x": [0, 1], "t": [0, 0.7]}
    return posed(
        domain,
        "sin(pi*x)*cos(pi*t)",
        {"unknowns": {"k": 1.0}},
        pde=term(f"u_tt = k*u_xx/{true}", points=256),
        start=term(["u = sin(pi*x)", "u_t = 0"], "t = 0", 48),
        ends=term("u = 0", "boundary", 48),
        seen=measurements(domain, 80, 0, u=lambda x, t: np.sin(np.pi * x) * np.cos(np.pi * t)),
    )


def cooling(law: str, unknowns: Study) -> Study:
    """Readings of a cup that cools as exp(-2t), with a `law` that may not suit them."""
    domain = {"t": [0, 1.5]}
    seen = measurements(domain, 40, 0.005, u=lambda t: np.exp(-2 * t))
    ode, start = term(law, points=64), at("t = 0", "u = 1")
    return posed(domain, None, {"unknowns": unknowns}, ode=ode, start=start, seen=seen)


def clearance(count: int, noise: float) -> Study:
    """A drug's rate of clearance q, which changes with time."""
    domain = {"t": [0, 2]}
    seen = measurements(domain, count, noise, u=lambda t: np.exp(-t / 2 - (1 - np.cos(t)) / 2))
    exact = {"u": "exp(-t/2 - (1 - cos(t))/2)", "q": "(1 + sin(t))/2"}
    ode, start = term("u_t = -q*u", points=96), at("t = 0", "u = 1")
    return posed(domain, exact, ode=ode, start=start, seen=seen)


def potential(count: int) -> Study:
    """The potential q that has a given ground state."""
    domain = {"x": [-1, 1], "y": [-1, 1]}
    seen = measurements(domain, count, 0, u=lambda x, y: np.exp(-(x**2) / 2 - y**2 / 4))
    exact = {"u": "exp(-x^2/2 - y^2/4)", "q": "1 + x^2 + y^2/4"}
    pde = term("q*u - laplace(u) = 2.5*u", points=256)
    return posed(domain, exact, pde=pde, walls=exact_on("boundary", 96), seen=seen)


def hidden_wall(count: int, noise: float) -> Study:
    """A plate with one wall out of reach, and readings inside instead."""
    seen = measurements(SQUARE, count, noise, u=lambda x, y: np.cosh(1.5 * x) * np.cos(1.5 * y))
    walls = exact_on(["x = 0", "y = 0", "y = 1"], 96)
    pde = term("laplace(u) = 0", points=256)
    return posed(SQUARE, "cosh(1.5*x)*cos(1.5*y)", pde=pde, walls=walls, seen=seen)
