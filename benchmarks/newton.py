"""Time a Gauss–Newton step on 3,000 rows beside its linear algebra: `python benchmarks/newton.py`.

Both baselines multiply a Jacobian that is already there, and factor the result. One is JAX's, with
the upper triangle's tiles of 8 × 8. The other is BLAS's symmetric product and LAPACK's Cholesky.
"""

import sys
from typing import Any

import numpy as np
import scipy.linalg
from commands import POISSON
from sweep import timed

NETWORKS = (4, 50), (3, 20)  # with more parameters than rows, and with fewer
STEPS, REPEATS = 4, 4


def measure(depth: int, width: int) -> tuple[float, ...]:
    import jax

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

        @jax.jit
        def by_jax(tiles: list[jax.Array], matrix: jax.Array) -> Any:
            products = [a @ b.T for k, a in enumerate(tiles) for b in tiles[k:]]
            return products, jax.lax.linalg.cholesky(matrix, symmetrize_input=False)

        given = jax.device_put((np.array_split(jacobian, 8), jacobian @ jacobian.T))
        works = lambda: train(experiment), lambda: jax.block_until_ready(by_jax(*given)), by_blas
        times = [[timed(work)[0] for work in works] for _ in range(REPEATS)]
    return tuple(np.min(times, axis=0) / (STEPS, 1, 1))


def main() -> int:
    for depth, width in NETWORKS:
        step, *baselines = measure(depth, width)
        print(f"\nnewton, {depth}×{width}: a step takes {step:.3f} s")
        for name, algebra in zip(("JAX", "BLAS"), baselines, strict=True):
            print(f"  its algebra in {name:4} {algebra:.3f} s: {step / algebra:.2f} times as long")
    return 0


if __name__ == "__main__":
    sys.exit(main())
