"""Four well-known hard cases for PINNs, each with its diagnosis.

    uv run python experiments/failures.py {multiscale,waves,convection,burgers} [--published]

`--published` uses the sizes of the papers, which take hours on a CPU. Every run leaves its report
in pinntk-out/.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from references import cole_hopf

import pinntk

OUT = Path("pinntk-out")


def run(label: str, example: str, overrides: dict[str, Any], **options: Any) -> pinntk.Result:
    settings = {"training.checkpoints": 10} | overrides
    result = pinntk.analyse(example, overrides=settings, out=OUT / f"{example}-{label}", **options)
    error = result["error"] and f"{result['error']['relative_l2']:.2g}"
    found = result["diagnosis"]
    estimate = f"{found['estimated_error']}" + ("" if found.get("resolved") else " (not resolved)")
    print(f"{example}, {label}: error {error}, estimated {estimate}")
    for finding in result["findings"]:
        print(f"  {finding['kind']}: {finding['evidence']}\n    {finding['remedy']}")
    for trial in result["remedies"] or []:
        print(f"  with remedy {trial['remedy']}: error {trial['error']}")
    return result


def multiscale(published: bool) -> None:
    size = {"network.width": 100, "training.steps": 40_000} if published else {}
    run("plain", "multiscale", size, try_remedies=True)


def waves(published: bool) -> None:
    """Wang, Yu and Perdikaris's notebook stores an error of 3.9e-3 with weights, at their size."""
    size = {"network.width": 500, "training.steps": 80_000} if published else {}
    run("plain", "standing_waves", size)
    run("weighted", "standing_waves", size | {"training.weighting": "trace"})
    newton = {"training.optimizer": "gauss-newton", "training.steps": 500, "training.decay": 1}
    run("gauss-newton", "standing_waves", size | newton)


def convection(published: bool) -> None:
    size = {"network.depth": 4, "network.width": 50, "training.optimizer": "lbfgs"}
    for beta in (1, 10, 40):
        run(f"beta-{beta}", "convection", {"define.beta": beta} | (size if published else {}))


def burgers(published: bool) -> None:
    size = {"network.depth": 8, "terms.pde.points": 10_000, "training.steps": 40_000}
    result = run("plain", "burgers", size if published else {})
    exact, training = cole_hopf(*result.arrays["test_points"].T), result["training"]
    print(
        "  step, error against Cole–Hopf, drift, largest eigenvalue, eigenvalues above 1e-8 of it"
    )
    for k, step in enumerate(training["steps"]):
        error = np.linalg.norm(result.arrays["solution"][k, 0] - exact) / np.linalg.norm(exact)
        values = result.arrays["eigenvalues_along_training"][k]
        count = (values > 1e-8 * values[0]).sum()
        print(f"  {step:6} {error:9.2g} {training['drift'][k]:9.2g} {values[0]:9.2g} {count:5}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (multiscale, waves, convection, burgers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--published", action="store_true")
    options = parser.parse_args()
    cases[options.case](options.published)
