"""How much of an unknown field lies within its band, over draws of the noise.

    uv run python experiments/bands.py

The field is a reaction rate along a rod, of which 40 noisy concentrations are read. One network is
trained for each rate, and is judged against every draw of the data.
"""

import cases
import numpy as np
from gridless_problems import reaction_rate
from noise_ranges import over_draws

RATES = {"parabola": "1 + x^2", "wave": "1.5 + sin(6*x)", "step": "2 + tanh(8*(x - 0.6))"}
DATA, NOISE, DRAWS = 40, 0.01, 20


def covered(name: str) -> list[cases.Row]:
    rows = []
    for assessment in over_draws(lambda draw: reaction_rate(RATES[name], DATA, NOISE, draw), DRAWS):
        experiment, accuracy = assessment.snapshot.experiment, assessment.accuracy
        exact = experiment.problem.exact(experiment.test_points)[1]
        low, high = assessment.field_intervals[1]
        error = np.linalg.norm(accuracy.fields[1] - exact) / np.linalg.norm(exact)
        within = np.abs(accuracy.best[1] - exact) < accuracy.estimate.band[1]
        rows.append({"within": within.mean(), "range holds": low < error < high < np.inf})
    return rows


if __name__ == "__main__":
    table = cases.measured(covered, RATES, cases.parser(__doc__, "bands").parse_args())
    print(table.groupby("case").agg({"within": ["mean", "min"], "range holds": ["sum", "count"]}))
