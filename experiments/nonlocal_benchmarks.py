"""The errors and verdicts of `analyse` on interfaces, weak forms, integrals and complex fields.

    uv run python experiments/nonlocal_benchmarks.py --workers 1

Each problem is trained in full, and then for only a few steps.
"""

import math
import time

import cases
import interface_problems
import scipy.optimize

import pinntk

FEW_STEPS = 4
DEPTH, WIDTH, END = 50, 0.5, 2.5  # of the example `square_well`


def ground_energy() -> float:
    """The root of the condition that the slope is continuous at the edge of the well."""

    def mismatch(energy: float) -> float:
        wave, decay = math.sqrt(energy), math.sqrt(DEPTH - energy)
        return wave * math.tan(wave * WIDTH) - decay / math.tanh(decay * (END - WIDTH))

    return scipy.optimize.brentq(mismatch, 1, 9.8, xtol=1e-15)


def square_well() -> pinntk.Study:
    wave, decay, rest = math.sqrt(ground_energy()), math.sqrt(DEPTH - ground_energy()), END - WIDTH
    tail = math.cos(wave * WIDTH) / math.sinh(decay * rest)
    mass = WIDTH + math.sin(2 * wave * WIDTH) / (2 * wave)
    mass += tail**2 * (math.sinh(2 * decay * rest) / (2 * decay) - rest)
    shape = f"where(well, cos({wave}*x), {tail}*sinh({decay}*({END} - abs(x))))"
    return pinntk.load_study("square_well", {"exact.u": f"{shape}/sqrt({mass})"})


def weak_bar(contrast: float) -> pinntk.Study:
    return pinntk.load_study("weak_bar", {"define.k2": contrast})


PROBLEMS = {  # each with its target
    "bar": (lambda: interface_problems.bar(1000), 1e-5),
    "circle, stiff outside": (lambda: interface_problems.circle(1, 1000), 1e-5),
    "circle, stiff inside": (lambda: interface_problems.circle(1000, 1), 1e-5),
    "disc": (lambda: "inclusion", 1e-5),
    "ellipse": (interface_problems.ellipse, 1e-5),
    "weak bar, contrast 10": (lambda: weak_bar(10), 1e-2),
    "weak bar, contrast 1000": (lambda: weak_bar(1000), 1e-2),
    "Volterra": (lambda: "volterra", 1e-6),
    "Fredholm": (lambda: "fredholm", 1e-6),
    "square well": (square_well, 1e-6),
    "soliton": (lambda: "soliton", 1e-4),
    "checkerboard": (interface_problems.checkerboard, 0.1),
}


def measure(name: str) -> list[cases.Row]:
    make, target = PROBLEMS[name]
    rows = []
    for run, changes in {"full": {}, "undertrained": {"training.steps": FEW_STEPS}}.items():
        began = time.perf_counter()
        result = pinntk.analyse(make(), overrides={"target": target} | changes)
        diagnosis, error = result["diagnosis"], result["error"]["relative_l2"]
        low, high = diagnosis["error_range"]
        row = {"run": run, "seconds": time.perf_counter() - began, "target": target, "error": error}
        row |= {"low": low, "high": high, "holds": low <= error <= (high or math.inf)}
        if energy := diagnosis["unknowns"].get("E"):
            row["error of E"] = abs(energy["value"] / ground_energy() - 1)
            least, most = energy["error_range"]
            row["holds"] &= least <= row["error of E"] <= (most or math.inf)
        rows.append(row | {key: diagnosis[key] for key in ("verdict", "method")})
    return rows


if __name__ == "__main__":
    options = cases.parser(__doc__, "nonlocal_benchmarks").parse_args()
    print(cases.measured(measure, PROBLEMS, options).to_string(float_format="{:.2g}".format))
