"""Time a Gauss–Newton step on 3,000 rows beside its linear algebra: `python benchmarks/newton.py`.

The baseline is BLAS's symmetric product of a Jacobian that is already there, which is half of a
general one, and LAPACK's Cholesky factorisation.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from commands import POISSON

NETWORKS = (4, 50), (3, 20)  # with more parameters than rows, and with fewer
STEPS, REPEATS = 4, 4


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(depth: int, width: int) -> tuple[float, float]:
    from pinntk import load_study
    from pinntk.resources import computing
    from pinntk.studies.running import train
    from pinntk.studies.setup import Setup

    changes = {"terms.pde.points": 2800, "network.depth": depth, "network.width": width}
    changes |= {"training.optimizer": "gauss-newton", "training.steps": STEPS}
    with computing():
        setup = Setup(load_study(POISSON, changes))
        jacobian = np.random.default_rng(0).standard_normal(sorted((3000, setup.model.size)))

        def algebra() -> None:
            matrix = scipy.linalg.blas.dsyrk(1.0, jacobian.T, trans=1)
            scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False)

        times = [(seconds(lambda: train(setup)) / STEPS, seconds(algebra)) for _ in range(REPEATS)]
    return tuple(np.min(times, axis=0))


def main() -> int:
    for depth, width in NETWORKS:
        step, algebra = measure(depth, width)
        print(f"\nnewton, {depth}×{width}: a step takes {step:.3f} s", end="")
        print(f", its algebra {algebra:.3f} s: {step / algebra:.2f} times as long")
    return 0


if __name__ == "__main__":
    sys.exit(main())
