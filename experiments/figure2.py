"""Figure 2: three operators on the squared exponential, with their spectra in both precisions."""

import panels
import paper


def main() -> None:
    given = paper.arguments(__doc__, "figure2")
    paper.compare([1], given.authors)
    figure = panels.operators_figure(
        "Squared exponential, A = 1, l = 1",
        lambda name, precision: paper.matrix(name, paper.base_kernel(1), precision),
    )
    paper.save(figure, given.out)


if __name__ == "__main__":
    main()
