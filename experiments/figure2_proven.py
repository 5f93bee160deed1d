"""Figure 2's spectra, with the proven eigenvalues drawn under the floor of float64."""

import math

import numpy as np
import panels
import paper
from flint import arb
from matplotlib.figure import Figure

from pinntk.linalg.balls import Entries, certify
from pinntk.spectra.proof import prove

PROVEN = "#009E73"
# Of u, u′ and u″, to the working precision instead of rounded to doubles.
UNROUNDED = {
    "schroedinger": lambda x: (-int(0.35 < x < 0.65), 0, -1),
    "diffusion": lambda x: (0, -2 * x, -1 - x * x),
    "helmholtz": lambda x: (-1 / (1.5 + (5 * (x - 0.75)).tanh()) ** 2, 0, -1),
}


def unrounded_log10_eigenvalues(name: str) -> np.ndarray:
    """The smallest eigenvalues feel the last bit of each coefficient; these have no last bit."""

    def entries() -> Entries:
        points = [arb(x) for x in paper.POINTS]
        coefficients = [list(enumerate(UNROUNDED[name](x))) for x in points]

        def entry(i: int, j: int) -> arb:
            z = points[i] - points[j]
            square = z * z
            hermite = 1, z, square - 1, z * (square - 3), square * (square - 6) + 3
            pairs = ((a, f, b, g) for a, f in coefficients[i] for b, g in coefficients[j])
            return (-square / 2).exp() * sum(
                (-1) ** a * f * g * hermite[a + b] for a, f, b, g in pairs
            )

        return entry

    return certify(entries, len(paper.POINTS)).log10_eigenvalues


def main() -> None:
    given = paper.arguments(__doc__, "figure2_proven")
    figure = Figure(figsize=(11, 7), layout="constrained")
    lines = []
    for (top, bottom), (name, case) in zip(
        figure.subplots(2, 3).T, paper.CASES.items(), strict=True
    ):
        proof = prove(paper.base_kernel(1), paper.rows(name))
        rank = np.arange(1, len(paper.POINTS) + 1)
        for axes in (top, bottom):
            axes.semilogy(rank, proof["eigenvalues"], color=PROVEN)
            for precision in paper.PRECISIONS:
                spectrum = paper.Spectrum.of(paper.matrix(name, paper.base_kernel(1), precision))
                panels.draw_spectrum(axes, spectrum, panels.COLOURS[precision])
        top.set(title=case.title, xlim=(0, 31), ylim=(1e-30, 1e4))
        bottom.set(ylim=(1e-300, 1e15), yticks=10.0 ** np.arange(-300, 1, 50))
        quoted = paper.QUOTED[name, 1]
        floor = quoted.largest * 2**-53
        above = sum(log > math.log10(floor) for log in proof["log10_eigenvalues"])
        smallest = proof["smallest"], 10 ** unrounded_log10_eigenvalues(name)[-1]
        cells = [f"{value:.2e}" for value in (*smallest, quoted.lowest * floor)]
        lines.append(
            [name, proof["status"], str(proof["bits"]), *cells, f"{above} ({quoted.above})"]
        )
    header = ["", "proof", "bits", "λmin", "λmin, coefficients unrounded", "the authors' λmin"]
    paper.show("The true spectra", [*header, "above uλmax (the authors')"], lines)
    panels.draw_key(figure, {**panels.COLOURS, "proven": PROVEN})
    paper.save(figure, given.out)


if __name__ == "__main__":
    main()
