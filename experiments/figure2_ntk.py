"""Figure 2 with the infinite-width NTK of the default tanh network as the base kernel."""

import functools

import numpy as np
import panels
import paper

from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.util.precision import computing


@functools.cache
def matrix(name: str, precision: str) -> np.ndarray:
    with computing(precision):
        return paper.matrix(name, infinite_kernel(Network()), precision)


def main() -> None:
    given = paper.arguments(__doc__, "figure2_ntk")
    lines = []
    for name in paper.CASES:
        quoted = paper.QUOTED[name, 1]
        for precision in paper.PRECISIONS:
            ours = paper.Spectrum.of(matrix(name, precision))
            figures = f"{ours.eigenvalues[0]:.7g}", f"{ours.lowest:.2f}", str(ours.above)
            lines.append([name, f"tanh NTK, {precision}", *figures])
        figures = f"{quoted.largest:.7g}", f"{quoted.lowest:.2f}", str(quoted.above)
        lines.append([name, "the authors' squared exponential, float64", *figures])
    paper.show("The tanh NTK", ["", "", "λmax", "λmin / uλmax", "above uλmax"], lines)
    paper.save(panels.operators_figure("The NTK of three tanh layers", matrix), given.out)


if __name__ == "__main__":
    main()
