"""The problems of the scorecard's held-out runs. No rule was tuned on any of them.

Each closed form only scores the diagnosis. A problem without one has no solution, or many.
"""

import numpy as np
from gridless_problems import measurements
from public_problems import Study, term
from study_parts import at, exact_on, forced, posed

SQUARE = {"x": [-1, 1], "y": [-1, 1]}
CUBE_IN_TIME = {name: [-1, 1] for name in "xyz"} | {"t": [0, 1]}


# ---- Forward problems in one or two coordinates ----


def star() -> Study:
    """The Lane–Emden equation of index 5."""
    ode, centre = term("x*u_xx + 2*u_x + x*u^5 = 0", points=96), at("x = 0", "u = 1", "u_x = 0")
    return posed({"x": [0, 5]}, "1/sqrt(1 + x^2/3)", ode=ode, centre=centre)


def double_layer(width: float) -> Study:
    """The Poisson–Boltzmann equation beside a charged wall."""
    pde, ends = term(f"{width}^2*u_xx = sinh(u)", points=128), at("boundary", "u = exact(u)")
    return posed({"x": [0, 1]}, f"4*atanh(exp(-x/{width})/2)", pde=pde, ends=ends)


def injection(width: float) -> Study:
    """A drug that is given within a short time, and then cleared."""
    late = "(t - 0.83)"
    dose = f"exp(-({late}/{width})^2/2)/({width}*sqrt(2*pi))"
    given = f"(1 + erf(({late} - {width}^2)/({width}*sqrt(2))))/2"
    exact = f"exp(-t)/4 + exp({width}^2/2 - {late})*{given}"
    ode, start = term(f"u_t + u = {dose}", points=96), at("t = 0", "u = exact(u)")
    return posed({"t": [0, 3]}, exact, ode=ode, start=start)


def lagoon(day: float) -> Study:
    """A water level that follows the tide for half of a `day`, which may be a Julian date."""
    phase = f"12*(t - {day})"
    ode = term(f"u_t/12 = cos({phase}) - u", points=96)
    exact, start = f"(cos({phase}) + sin({phase}))/2", at(f"t = {day}", "u = 1/2")
    return posed({"t": [day, day + 0.5]}, exact, ode=ode, start=start)


def orbit(end: float) -> Study:
    """A planet on a circle, under a gravity that is softened at the centre."""
    pull = "(1.01/(u^2 + v^2 + 0.01))^1.5"
    return posed(
        {"t": [0, end]},
        {"u": "cos(t)", "v": "sin(t)"},
        across=term(f"u_tt = -u*{pull}", points=192),
        along=term(f"v_tt = -v*{pull}", points=192),
        start=at("t = 0", "u = 1", "v = 0", "u_t = 0", "v_t = 1"),
    )


def elastica() -> Study:
    """The angle of a column beyond its buckling load. The straight column is a solution too."""
    ode = term("u_xx + 4*sin(u) = 0", points=64)
    return posed(
        {"x": [0, 1]}, None, ode=ode, foot=at("x = 0", "u = 0"), tip=at("x = 1", "u_x = 0")
    )


def soap_film() -> Study:
    """Scherk's minimal surface."""
    pde = term("(1 + u_y^2)*u_xx - 2*u_x*u_y*u_xy + (1 + u_x^2)*u_yy = 0", points=256)
    domain = {"x": [-1.2, 1.2], "y": [-1.2, 1.2]}
    return posed(domain, "log(cos(y)/cos(x))", pde=pde, wire=exact_on("boundary", 96))


def tokamak() -> Study:
    """A Solov'ev equilibrium of the Grad–Shafranov equation."""
    pde = term("u_xx - u_x/x + u_yy = -10*x^2", points=256)
    domain, exact = {"x": [0.5, 1.4], "y": [-0.7, 0.7]}, "0.5 - (x^2 - 1)^2 - x^2*y^2"
    return posed(domain, exact, pde=pde, vessel=exact_on("boundary", 96))


def thick_pipe(size: float = 1) -> Study:
    """Lamé's displacements in a quarter of a pipe under pressure, of about this `size`."""
    radial = f"{size}*(0.2 + 0.5/(x^2 + y^2))"
    shapes = {
        "bore": {"ball": {"x": 0, "y": 0}, "radius": 0.5},
        "outside": {"ball": {"x": 0, "y": 0}, "radius": 1.5},
    }
    return posed(
        {"x": [0, 1.5], "y": [0, 1.5]},
        {"u": f"x*{radial}", "v": f"y*{radial}"},
        {"shapes": shapes, "region": "outside - bore"},
        across=term("laplace(u) + 2.5*(u_xx + v_xy) = 0", points=192),
        along=term("laplace(v) + 2.5*(u_xy + v_yy) = 0", points=192),
        walls=exact_on("boundary", 128, "uv"),
    )


def antenna(waves: float, points: int) -> Study:
    """A cylindrical wave from a source outside, with impedance walls and two real fields."""
    distance = f"{waves}*sqrt((x + 1.6)^2 + (y - 0.3)^2)"
    height = f"sqrt({waves})"
    lefts = [f"dn(u)/{waves} + v", f"dn(v)/{waves} - u"]
    return posed(
        SQUARE,
        {"u": f"{height}*besselj(0, {distance})", "v": f"{height}*bessely(0, {distance})"},
        pde=term([f"laplace({name})/{waves}^2 + {name} = 0" for name in "uv"], points=points),
        walls=term([f"{left} = exact({left})" for left in lefts], "boundary", 160),
    )


def bumpy_soil(points: int) -> Study:
    """Darcy flow through a soil whose permeability varies, with sources and sinks."""
    pde = forced("-div((2 + sin(2*x + y))*grad(u))/10", points)
    exact = "(1 - x^2)*(1 - y^2)*sin(3*x + 2*y^2 + 0.5)"
    return posed(SQUARE, exact, pde=pde, walls=term("u = 0", "boundary", 96))


def groundwater() -> Study:
    """Barenblatt's mound, which spreads by the porous medium equation."""
    exact = "1/(t + 0.3)^(1/3) - x^2/(6*(t + 0.3))"
    pde, edge = term("u_t = diff(u*u_x, x)", points=256), exact_on(["boundary", "t = 0"], 96)
    return posed({"x": [-1.5, 1.5], "t": [0, 2]}, exact, pde=pde, edge=edge)


def dam_break() -> Study:
    """The rarefaction of shallow water, a while after the dam has gone."""
    return posed(
        {"x": [-0.5, 0.8], "t": [0, 1]},
        {"h": "(2 - x/(t + 0.5))^2/9", "u": "2*(1 + x/(t + 0.5))/3"},
        mass=term("h_t + diff(h*u, x) = 0", points=192),
        momentum=term("u_t + u*u_x + h_x = 0", points=192),
        edge=exact_on(["boundary", "t = 0"], 96, "hu"),
    )


def wave_packet(end: float) -> Study:
    """A coherent state of the quantum oscillator, as its real and its imaginary part."""
    height, phase = "exp(-(x - 1.5*cos(t))^2/2)", "(t/2 + 1.5*x*sin(t) - 0.5625*sin(2*t))"
    return posed(
        {"x": [-5, 5], "t": [0, end]},
        {"u": f"{height}*cos({phase})", "v": f"-{height}*sin({phase})"},
        real=term("u_t = (x^2*v - v_xx)/2", points=384),
        imaginary=term("v_t = (u_xx - x^2*u)/2", points=384),
        start=exact_on("t = 0", 64, "uv"),
        ends=exact_on("boundary", 64, "uv"),
    )


def telegraph(released: bool = True) -> Study:
    """A lossy line. Unless it is `released`, nothing states how fast its voltage first changes."""
    first = ["u = sin(x) + sin(2*x)/2"] + ["u_t = -u/2"] * released
    exact = "exp(-t/2)*(sin(x)*cos(sqrt(0.75)*t) + sin(2*x)*cos(sqrt(3.75)*t)/2)"
    return posed(
        {"x": [0, "pi"], "t": [0, 2]},
        exact if released else None,
        pde=term("u_tt + u_t = u_xx", points=256),
        start=term(first, "t = 0", 48),
        ends=term("u = 0", "boundary", 48),
    )


def filling_channel() -> Study:
    """A potential flow into a channel, of which only half may leave."""
    return posed(
        {"x": [0, 2], "y": [0, 1]},
        None,
        pde=term("laplace(u) = 0", points=256),
        inlet=term("u_x = 12*y*(1 - y)", "x = 0", 32),
        outlet=term("u_x = 1", "x = 2", 32),
        banks=term("u_y = 0", ["y = 0", "y = 1"], 64),
        gauge=term("u = 0", points=[[1, 0.5]]),
    )


# ---- More than three coordinates ----


def beltrami() -> Study:
    """The Arnold–Beltrami–Childress flow, which decays under the Navier–Stokes equations."""
    shapes = {"u": "sin(z) + cos(y)/2", "v": "sin(x) + cos(z)", "w": "sin(y)/2 + cos(x)"}
    exact = {name: f"({shape})*exp(-t/2)" for name, shape in shapes.items()}
    exact["p"] = "-(" + " + ".join(f"({speed})^2" for speed in exact.values()) + ")/2"
    momentum = [
        f"{name}_t + u*{name}_x + v*{name}_y + w*{name}_z + p_{axis} = laplace({name})/2"
        for name, axis in zip("uvw", "xyz", strict=True)
    ]
    return posed(
        CUBE_IN_TIME,
        exact,
        {"judge": list("uvw")},
        momentum=term(momentum, points=256),
        mass=term("u_x + v_y + w_z = 0", points=256),
        edge=exact_on(["boundary", "t = 0"], 256, "uvw"),
    )


def basket(d: int) -> Study:
    """A claim on the squared mean of `d` assets, by Black and Scholes. Time runs from maturity."""
    mean, squares = f"(sum(x[i], i, 1, {d})/{d})", f"sum(x[i]^2, i, 1, {d})/{d}^2"
    moves = f"sum(0.08*x[i]^2*diff(u, x[i], 2) + 0.05*x[i]*diff(u, x[i]), i, 1, {d})"
    return posed(
        {f"x1-x{d}": [0.2, 2], "t": [0, 1]},
        f"exp(0.05*t)*({mean}^2 + (exp(0.16*t) - 1)*{squares})",
        pde=term(f"u_t = {moves} - 0.05*u", points=384),
        payoff=term(f"u = {mean}^2", "t = 0", 256),
        walls=exact_on("boundary", 256),
    )


def chain(d: int, points: int = 512, wall_points: int = 384) -> Study:
    """The ground state of `d` coupled quantum oscillators, at its known energy."""
    energy = f"(sum(x[i]^2, i, 1, {d})/2 + sum(x[i]*x[i + 1], i, 1, {d - 1})/4)"
    potential = f"dot(grad({energy}), grad({energy}))"
    return posed(
        {f"x1-x{d}": [-1, 1]},
        f"exp(-{energy})",
        pde=term(f"{potential}*u - laplace(u) = {d}*u", points=points),
        walls=exact_on("boundary", wall_points),
    )


def trapped_beam(rate: float) -> Study:
    """Vlasov's equation for a bunch of particles that swings in a plane trap at this `rate`."""
    c, s = f"cos({rate}*t)", f"sin({rate}*t)"
    offset = f"(x - {c})^2 + (p + {s})^2 + (y - {s}/2)^2 + (q - {c}/2)^2"
    return posed(
        {name: [-2, 2] for name in "xypq"} | {"t": [0, 1]},
        f"exp(-({offset})/2)",
        pde=term(f"u_t + {rate}*(p*u_x + q*u_y - x*u_p - y*u_q) = 0", points=1024),
        start=exact_on("t = 0", 512),
        walls=exact_on("boundary", 256),
    )


def tissue(size: float) -> Study:
    """Pennes's equation for tissue that a beam warms, by about `size` in its units."""
    exact = f"{size}*(1 - exp(-3*t))*exp(-x^2 - y^2 - (z + 1)/2)"
    return posed(
        CUBE_IN_TIME,
        exact,
        pde=forced("u_t - laplace(u)/4 + u", 512),
        start=term("u = 0", "t = 0", 192),
        walls=exact_on("boundary", 256),
    )


def mesons(waves: float) -> Study:
    """A standing wave of the Klein–Gordon equation in a box."""
    return posed(
        CUBE_IN_TIME,
        f"cos({waves}*x)*sin({waves}*y + 1)*cos({waves}*z/2)*cos(sqrt(1 + {waves}^2/4)*t)",
        pde=term("u_tt = laplace(u)/9 - u", points=768),
        start=term(["u = exact(u)", "u_t = 0"], "t = 0", 384),
        walls=exact_on("boundary", 384),
    )


# ---- Parameters as inputs ----


def hartmann(least: float, most: float) -> Study:
    """A conducting fluid between plates, over the Hartmann number and the drive."""
    rise, fall = "exp(H*(x - 1))", "exp(-H*(x + 1))"
    return posed(
        {"x": [-1, 1], "H": [least, most], "G": [0.5, 1.5]},
        {
            "u": f"G*(1 + exp(-2*H) - {rise} - {fall})/(1 - exp(-2*H))",
            "b": f"G*(({rise} - {fall})/(1 - exp(-2*H)) - x)",
        },
        {"parameters": ["H", "G"]},
        momentum=term("u_xx/H + b_x = -G", points=384),
        induction=term("b_xx/H + u_x = 0", points=384),
        plates=term(["u = 0", "b = 0"], "boundary", 128),
    )


def shaken_plate() -> Study:
    """Stokes's layer above a plate that swings, over the frequency and the viscosity."""
    depth = "x*sqrt(w/(2*nu))"
    return posed(
        {"x": [0, 2], "t": [0, 1], "w": [2, 6], "nu": [0.5, 1.5]},
        f"exp(-{depth})*cos(w*t - {depth})",
        {"parameters": ["w", "nu"]},
        pde=term("u_t = nu*u_xx", points=512),
        plate=term("u = cos(w*t)", "x = 0", 128),
        rest=exact_on(["x = 2", "t = 0"], 192),
    )


def bond() -> Study:
    """Vasicek's bond, over the rate's pull, mean and volatility. Time runs from maturity."""
    span = "((1 - exp(-k*t))/k)"
    return posed(
        {"x": [-0.1, 0.3], "t": [0, 5], "k": [0.2, 1], "m": [0.02, 0.1], "s": [0.02, 0.1]},
        f"exp((m - s^2/(2*k^2))*({span} - t) - s^2*{span}^2/(4*k) - {span}*x)",
        {"parameters": list("kms")},
        pde=term("u_t = s^2*u_xx/2 + k*(m - x)*u_x - x*u", points=512),
        payoff=term("u = 1", "t = 0", 192),
        ends=exact_on("boundary", 192),
    )


def cantilever() -> Study:
    """Timoshenko's beam, over its give in shear and its loads along the span and at the tip."""
    exact = {
        "u": "q*x^2*(6 - 4*x + x^2)/24 + f*x^2*(3 - x)/6 + s*(q*x*(1 - x/2) + f*x)",
        "a": "q*x*(3 - 3*x + x^2)/6 + f*x*(1 - x/2)",
    }
    return posed(
        {"x": [0, 1], "s": [0.1, 0.5], "q": [1, 3], "f": [0, 2]},
        exact,
        {"parameters": list("sqf")},
        shear=term("u_xx - a_x = -s*q", points=256),
        bending=term("s*a_xx + u_x - a = 0", points=256),
        root=term(["u = 0", "a = 0"], "x = 0", 96),
        tip=term(["a_x = 0", "u_x - a = s*f"], "x = 1", 96),
    )


def spins(least: float, most: float) -> Study:
    """Bloch's equations for a precessing spin, over its frequency, its decay and its tilt."""
    return posed(
        {"t": [0, 2], "w": [least, most], "g": [0.1, 0.5], "a": [0.6, 1.4]},
        {
            "u": "sin(a)*exp(-g*t)*cos(w*t)",
            "v": "-sin(a)*exp(-g*t)*sin(w*t)",
            "m": "1 - (1 - cos(a))*exp(-g*t/2)",
        },
        {"parameters": list("wga")},
        across=term(["u_t = w*v - g*u", "v_t = -w*u - g*v"], points=512),
        along=term("m_t = g*(1 - m)/2", points=256),
        start=term(["u = sin(a)", "v = 0", "m = cos(a)"], "t = 0", 128),
    )


def grating(least: float, most: float) -> Study:
    """The potential above a striped electrode, over the stripes' wave number and their shift."""
    return posed(
        {"x": [0, 1], "y": [0, 0.1], "k": [least, most], "s": [0, 1]},
        "cos(k*x + s)*exp(-k*y)",
        {"parameters": ["k", "s"]},
        pde=term("laplace(u)/k^2 = 0", points=512),
        walls=exact_on("boundary", 512),
    )


def reactor() -> Study:
    """A slab reactor's neutron flux, over its width and diffusion. Nothing fixes its power."""
    return posed(
        {"x": [0, 1], "L": [1, 2], "D": [0.5, 1]},
        None,
        {"parameters": ["L", "D"]},
        pde=term("D*u_xx/L^2 + D*(pi/(2*L))^2*u = 0", points=256),
        middle=term("u_x = 0", "x = 0", 64),
        edge=term("u = 0", "x = 1", 64),
    )


# ---- Inverse problems ----


def skydiver(count: int, noise: float, unit: float = 1) -> Study:
    """Gravity g = 2 and the drag c = `unit` / 2, from the distance fallen."""
    domain = {"t": [0, 2.5]}
    return posed(
        domain,
        {"u": "2*log(cosh(t))", "v": "2*tanh(t)"},
        {"unknowns": {"g": 1.0, "c": 1.0}},
        distance=term("u_t = v", points=64),
        speed=term(f"v_t = g - c*v^2/{unit}", points=64),
        start=at("t = 0", "u = 0", "v = 0"),
        seen=measurements(domain, count, noise, u=lambda t: 2 * np.log(np.cosh(t))),
    )


def motor() -> Study:
    """A motor's inertia, friction and torque, of which its speed tells only the ratios."""
    domain = {"t": [0, 2]}
    return posed(
        domain,
        None,
        {"unknowns": {"j": 1.0, "c": 1.0, "f": 1.0}},
        ode=term("j*u_t + c*u = f*t", points=64),
        start=at("t = 0", "u = 0"),
        seen=measurements(domain, 40, 0.005, u=lambda t: t - (1 - np.exp(-2 * t)) / 2),
    )


def long_wave(count: int, noise: float) -> Study:
    """The factors a = 1 and b = 1 of the Benjamin–Bona–Mahony equation, from a solitary wave."""

    def height(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return 1.5 / np.cosh((x - 1.5 * t) / np.sqrt(12)) ** 2

    domain = {"x": [-8, 12], "t": [0, 3]}
    return posed(
        domain,
        "1.5/cosh((x - 1.5*t)/sqrt(12))^2",
        {"unknowns": {"a": 0.5, "b": 0.5}},
        pde=term("u_t + u_x + a*u*u_x = b*u_xxt", points=256),
        seen=measurements(domain, count, noise, u=height),
    )


def artery(count: int, noise: float) -> Study:
    """The viscosity m = 0.4 of a flow along an elliptic vessel."""
    inner = {"x": [-0.7, 0.7], "y": [-0.35, 0.35]}
    return posed(
        {"x": [-1, 1], "y": [-0.5, 0.5]},
        "1 - x^2 - 4*y^2",
        {
            "shapes": {"vessel": {"inside": "x^2 + 4*y^2 < 1"}},
            "region": "vessel",
            "unknowns": {"m": 1.0},
        },
        pde=term("-m*laplace(u) = 4", points=192),
        wall=term("u = 0", "vessel", 64),
        seen=measurements(inner, count, noise, u=lambda x, y: 1 - x**2 - 4 * y**2),
    )


def tomography(count: int, noise: float) -> Study:
    """The ground's slowness q, from a quake's travel times and the eikonal equation."""

    def arrival(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * np.arccosh(1 + (x**2 + (y - 2) ** 2) / (16 + 8 * y))

    domain = {"x": [-1, 1], "y": [0, 1]}
    exact = {"u": "2*acosh(1 + (x^2 + (y - 2)^2)/(16 + 8*y))", "q": "1/(1 + y/2)"}
    return posed(
        domain,
        exact,
        pde=term("sqrt(u_x^2 + u_y^2) = q", points=256),
        surface=term("q = 1", "y = 0", 32),
        seen=measurements(domain, count, noise, u=arrival),
    )


def river_bed(count: int, noise: float) -> Study:
    """The bed b and the depth h of a steady river, from its speeds."""
    domain, speed = {"x": [-2, 2]}, "(1 + exp(-x^2))"
    return posed(
        domain,
        {"u": speed, "h": f"1/{speed}", "b": f"1.25 - {speed}^2/20 - 1/{speed}"},
        mass=term("h*u = 1", points=96),
        momentum=term("u*u_x/10 + h_x + b_x = 0", points=96),
        gauge=at("x = -2", "b = exact(b)"),
        seen=measurements(domain, count, noise, u=lambda x: 1 + np.exp(-(x**2))),
    )


def tumour(count: int, noise: float) -> Study:
    """The rate r = 1.2 and the final size k = 2 of Gompertz's growth, in which v is log u."""
    domain = {"t": [0, 4]}
    return posed(
        domain,
        {"u": "2*exp(-3*exp(-1.2*t))", "v": "log(2) - 3*exp(-1.2*t)"},
        {"unknowns": {"r": 0.7, "k": 1.5}},
        growth=term("v_t = r*(log(k) - v)", points=64),
        size=term("u = exp(v)", points=64),
        seen=measurements(domain, count, noise, u=lambda t: 2 * np.exp(-3 * np.exp(-1.2 * t))),
    )


def ringing_circuit() -> Study:
    """Readings of a circuit that rings, with the law of one that has no coil and so cannot."""
    domain = {"t": [0, 3]}
    return posed(
        domain,
        None,
        {"unknowns": {"k": 1.0, "s": 0.5}},
        ode=term("u_t = k*(s - u)", points=96),
        start=at("t = 0", "u = 0"),
        seen=measurements(domain, 60, 0.01, u=lambda t: 1 - np.exp(-t / 3) * np.cos(4 * t)),
    )
