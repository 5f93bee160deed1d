"""Time a Gauss–Newton step on 3,000 rows beside its linear algebra: `python benchmarks/newton.py`.

The baseline is BLAS's symmetric product of a Jacobian that is already there, and LAPACK's Cholesky
factorisation of the result.
"""

import sys

import numpy as np
import scipy.linalg
from commands import POISSON
from sweep import timed

NETWORKS = (4, 50), (3, 20)  # with more parameters than rows, and with fewer
STEPS, REPEATS = 10, 3


def measure(depth: int, width: int) -> tuple[float, ...]:
    from pinntk import load_study
    from pinntk.study.experiment import Experiment
    from pinntk.study.runs import train
    from pinntk.util.precision import computing

    changes = {"terms.pde.points": 2800, "network.depth": depth, "network.width": width}
    changes |= {"training.optimizer": "gauss-newton", "training.steps": STEPS}
    with computing():
        experiment = Experiment(load_study(POISSON, changes))
        jacobian = np.random.default_rng(0).standard_normal(sorted((3000, experiment.model.size)))

        def by_blas() -> np.ndarray:
            matrix = scipy.linalg.blas.dsyrk(1.0, jacobian.T, trans=1)
            return scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False)

        works = lambda: train(experiment), by_blas
        times = [[timed(work)[0] for work in works] for _ in range(REPEATS)]
    return tuple(np.min(times, axis=0) / (STEPS, 1))


def main() -> int:
    for depth, width in NETWORKS:
        step, algebra = measure(depth, width)
        print(f"\nnewton, {depth}×{width}: a step takes {step:.3f} s")
        print(f"  its algebra takes {algebra:.3f} s: {step / algebra:.2f} times as long")
    return 0


if __name__ == "__main__":
    sys.exit(main())
