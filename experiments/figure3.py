"""Figure 3: the spectra of Figure 2 as the paper's l, a squared length scale, varies."""

import panels
import paper
from matplotlib.figure import Figure

LENGTHS = [0.1, 0.5, 1, 3, 10]


def main() -> None:
    given = paper.arguments(__doc__, "figure3")
    paper.compare(LENGTHS, given.authors)
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    grid = figure.subplots(len(paper.CASES), len(LENGTHS), sharex=True, sharey=True)
    for line, (name, case) in zip(grid, paper.CASES.items(), strict=True):
        for axes, length in zip(line, LENGTHS, strict=True):
            for precision in paper.PRECISIONS:
                matrix = paper.matrix(name, paper.base_kernel(length), precision)
                panels.draw_spectrum(axes, paper.Spectrum.of(matrix), panels.COLOURS[precision])
            axes.set_ylabel(f"{case.title}\n|eigenvalue|")
            axes.label_outer()
    for axes, length in zip(grid[0], LENGTHS, strict=True):
        axes.set_title(f"l = {length:g}")
    panels.draw_key(figure, panels.COLOURS)
    paper.save(figure, given.out)


if __name__ == "__main__":
    main()
