"""How far PINNacle's file for the cavity is from a converged finite-element solution.

    uv run --with scikit-fem python experiments/cavity_reference.py FOLDER

`FOLDER` is that of public_problems.py. The lid's velocity has a kink at both of its corners, so the
pressure there grows as the logarithm of the distance, and any value in a file is that of its mesh.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import skfem
from skfem.helpers import ddot, div, dot, grad, mul

VISCOSITY = 0.01


def solution(cells: int, points: np.ndarray) -> np.ndarray:
    """u, v and p at `points`, by Newton's method on Taylor–Hood elements that crowd at walls."""
    ticks = (1 - np.cos(np.linspace(0, np.pi, cells + 1))) / 2
    mesh = skfem.MeshTri.init_tensor(ticks, ticks)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()) * skfem.ElementTriP1())
    velocity, pressure = basis.split_indices()
    x, y = basis.doflocs

    @skfem.BilinearForm
    def linearised(u: Any, p: Any, v: Any, q: Any, w: Any) -> Any:
        carried = mul(grad(u), w.last) + mul(grad(w.last), u)
        return VISCOSITY * ddot(grad(u), grad(v)) + dot(carried, v) - p * div(v) - q * div(u)

    @skfem.LinearForm
    def load(v: Any, q: Any, w: Any) -> Any:
        return dot(mul(grad(w.last), w.last), v)

    values, along_x = basis.zeros(), velocity[::2]
    values[along_x] = np.where(y[along_x] == 1, 4 * x[along_x] * (1 - x[along_x]), 0)
    on_walls = np.intersect1d(basis.get_dofs().all(), velocity)
    fixed = np.append(on_walls, pressure[np.argmin((x + y)[pressure])])
    for _ in range(5):
        last = basis.interpolate(values)[0]
        system = linearised.assemble(basis, last=last), load.assemble(basis, last=last)
        values = skfem.solve(*skfem.condense(*system, x=values, D=fixed))

    parts = (velocity[::2], velocity[1::2], pressure)
    elements = (skfem.ElementTriP2(), skfem.ElementTriP2(), skfem.ElementTriP1())
    columns = []
    for part, element in zip(parts, elements, strict=True):
        at = skfem.Basis(mesh, element).interpolator(values[part])
        columns.append(np.concatenate([at(some.T) for some in np.array_split(points, 100)]))
    return np.column_stack(columns)


if __name__ == "__main__":
    table = np.loadtxt(Path(sys.argv[1]) / "pinnacle/lid_driven_a4.dat", comments="%")
    points, theirs = table[:, :2].clip(0, 1), table[:, 2:]
    is_corner = (points[:, 1] == 1) & np.isin(points[:, 0], [0, 1])
    print("the file's pressure at the corners:", theirs[is_corner, 2])
    for cells in (25, 50, 100):
        ours = solution(cells, points)
        whole = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        others = np.linalg.norm((ours - theirs)[~is_corner]) / np.linalg.norm(theirs)
        print(f"{cells} cells: {whole:.2g} from the file, and {others:.2g} without the corners,")
        print("  where the pressure is", ours[is_corner, 2])
