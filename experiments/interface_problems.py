"""Problems of two materials, −div(k grad u) = f, that have solutions in closed form."""

import pinntk

STANDARD = {"depth": 2, "width": 16, "parameterization": "standard"}
JOINED = ["jump(u) = 0", "jump(k*dn(u)) = 0"]


def bar(contrast: float) -> pinntk.Study:
    """The example `weak_bar`, with a network on each side of its joint."""
    study = pinntk.load_study("weak_bar", {"define.k2": contrast}).model_dump(exclude_defaults=True)
    del study["network"], study["terms"]["pde"]["form"]
    study["shapes"] = {"left": {"inside": "x < s"}}
    study["terms"]["joint"] = {"equation": JOINED, "on": "left"}
    study["networks"] = {
        "inner": STANDARD | {"fields": ["u"], "on": "left"},
        "outer": STANDARD | {"fields": ["u"], "on": "domain - left"},
    }
    return pinntk.load_study(study, {"training.steps": 60})


def circle(inside: float, outside: float) -> pinntk.Study:
    """The solution is r³ over k, which has no third derivative at the centre."""
    r = "sqrt(x^2 + y^2)"
    changes = {
        "define.k_in": inside,
        "define.k_out": outside,
        "exact.u": f"{r}^3/k + where(disc, 0, (1/k_in - 1/k_out)/8)",
        "terms.pde.equation": f"-div(k*grad(u)) = -9*{r}",
        "terms.pde.points": 2000,
        "terms.joint.points": 200,
        "networks.inner.depth": 3,
        "networks.outer.depth": 2,
        "training.steps": 350,
        "training.adaptive": True,
    }
    return pinntk.load_study("inclusion", changes)


def ellipse() -> pinntk.Study:
    """Both u and its flux jump, by amounts that the joint takes from the exact solution."""
    changes = {
        "shapes.disc": {"inside": "(x/0.2)^2 + (y/0.5)^2 < 1"},
        "define.k_in": 1,
        "define.k_out": 1e-3,
        "exact.u": "where(disc, exp(x + y), sin(x)*sin(y))",
        "terms.pde.equation": "-div(k*grad(u)) = exact(-div(k*grad(u)))",
        "terms.joint.equation": [f"jump({f}) = exact(jump({f}))" for f in ("u", "k*dn(u)")],
    }
    return pinntk.load_study("inclusion", changes)


def checkerboard() -> pinntk.Study:
    """Kellogg's problem, with a network for each quadrant. Its solution is r^0.1 at the centre."""
    quadrants = {
        "q1": ([0, 1], [0, 1], "cos((pi/2 - s)*g)*cos((a - pi/2 + p)*g)"),
        "q2": ([-1, 0], [0, 1], "cos(p*g)*cos((a - pi + s)*g)"),
        "q3": ([-1, 0], [-1, 0], "cos(s*g)*cos((a - pi - p)*g)"),
        "q4": ([0, 1], [-1, 0], "cos((pi/2 - p)*g)*cos((a - 3*pi/2 - s)*g)"),
    }
    m = quadrants["q4"][2]
    for name in ("q3", "q2", "q1"):
        m = f"where({name}, {quadrants[name][2]}, {m})"
    return pinntk.Study(
        domain={"x": [-1, 1], "y": [-1, 1]},
        shapes={name: {"box": {"x": x, "y": y}} for name, (x, y, _) in quadrants.items()},
        define={
            **{"g": 0.1, "p": "pi/4", "s": -14.92256510455152},
            "k": "where(q1 | q3, 161.4476387975881, 1)",
            "a": "atan2(y, x) + where(y < 0, 2*pi, 0)",
        },
        exact={"u": f"(x^2 + y^2)^(g/2)*{m}"},
        terms={
            "pde": {"equation": "-div(k*grad(u)) = 0", "points": 1500},
            "wall": {"equation": "u = exact(u)", "on": "boundary", "points": 200},
            "joint": {"equation": JOINED, "on": ["q1", "q3"], "points": 300},
        },
        networks={q: STANDARD | {"fields": ["u"], "on": q, "width": 12} for q in quadrants},
        training={"optimizer": "gauss-newton", "steps": 100},
    )
