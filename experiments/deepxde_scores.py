"""`diagnose` on DeepXDE models: its kernel against PyTorch's, and its error against the true one.

    uv run python experiments/deepxde_scores.py [NAME ...]

It needs PyTorch and DeepXDE. The kernels are compared up to the sign of a row, which a periodic
pair leaves open.
"""

import time

import cases
import deepxde_problems
import numpy as np
from deepxde_problems import PROBLEMS, dde

import pinntk

STEPS = 100, 3000


def measure(name: str) -> list[cases.Row]:
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    model, rows = PROBLEMS[name](256, 20), []
    for step in STEPS:
        model.train(iterations=step - model.train_state.step, display_every=10**6, verbose=0)
        began = time.monotonic()
        result = pinntk.diagnose(model)
        seconds, said = time.monotonic() - began, result["diagnosis"]
        ours, theirs = (
            np.abs(result.arrays["kernel_finite"]),
            np.abs(deepxde_problems.pytorch_kernel(model)),
        )
        points = result.arrays["test_points"]
        true = model.data.soln(points)
        rows.append(
            {
                "step": step,
                "kernel_gap": np.abs(ours - theirs).max() / theirs.max(),
                "error": np.linalg.norm(model.predict(points) - true) / np.linalg.norm(true),
                "estimate": said["estimated_error"],
                "verdict": said["verdict"],
                "findings": " ".join(finding["kind"] for finding in result["findings"]),
                "seconds": seconds,
            }
        )
    return rows


if __name__ == "__main__":
    parser = cases.parser(__doc__, "deepxde")
    parser.add_argument("names", nargs="*", default=list(PROBLEMS))
    given = parser.parse_args()
    table = cases.measured(measure, given.names, given)
    print(table.to_string(float_format="{:.3g}".format, index=False))
    near = (table.estimate / table.error).between(0.5, 2).groupby(table.case).all()
    print(f"within a factor of 2 at both steps: {near.sum()} of {len(near)}")
