"""How near a pilot's forecast of the final error comes to the true one.

    uv run python experiments/forecasts.py [--calibration]

The forecast sees no exact solution. Its baseline, "the error stays as it is", gets the true error
at the pilot's end. No constant of the forecast was chosen on the set-ups that are scored.
"""

import cases
import numpy as np
import pandas as pd
from set_ups import CALIBRATION, SCORED

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.error.exact import solution_error
from pinntk.jobs.predictions import forecast_summary
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training import loop
from pinntk.training.run import Run, Status
from pinntk.util.precision import computing

OPTIMIZERS = [*(("adam", rate) for rate in (1e-5, 1e-4, 1e-3, 1e-2)), ("soap", 1e-3)]
SHARES = 0.1, 0.5
SUCCESS = 0.1


def true_error(experiment: Experiment, run: Run) -> float:
    exact = experiment.problem.exact(experiment.test_points)
    return solution_error(Snapshot.after(experiment, run).network.fields, exact)["relative_l2"]


def measure(name: str) -> list[cases.Row]:
    rows = []
    for optimizer, rate in OPTIMIZERS:
        changes = {"training.optimizer": optimizer, "training.learning_rate": rate}
        with computing():
            experiment = Experiment(pinntk.load_study((CALIBRATION | SCORED)[name], changes))
            run, steps, made = (
                experiment.plan.run(experiment.start, rate),
                experiment.study.training.steps,
                [],
            )
            for share in SHARES:
                loop.advance([run], [round(share * steps)])
                found = forecast_summary(assess(Snapshot.after(experiment, run), forecast=True))
                low, high = found["error_range"]
                made.append(
                    {"share": share, "forecast": found["estimated_error"], "low": low, "high": high}
                    | {"stays": true_error(experiment, run), "loss_forecast": found["loss"][-1]}
                )
                run.status = Status.running
            loop.advance([run], [steps])
            end = {
                "error": true_error(experiment, run),
                "loss": run.history[-1],
                "status": run.outcome,
            }
        rows += [{"optimizer": f"{optimizer} {rate:g}"} | row | end for row in made]
    return rows


def scores(runs: pd.DataFrame) -> pd.Series:
    def factor(key: str, truth: str = "error") -> float:
        return np.exp(np.abs(np.log(runs[key] / runs[truth])).median())

    inside = runs.error.between(runs.low, runs.high)
    return pd.Series(
        {"runs": len(runs), "forecast": factor("forecast"), "stays": factor("stays")}
        | {"loss": factor("loss_forecast", "loss"), "in range": inside.mean()}
        | {"width": (runs.high / runs.low).median()}
        | {"false successes": ((runs.forecast < SUCCESS) & (runs.error >= SUCCESS)).sum()}
        | {"false alarms": ((runs.forecast >= SUCCESS) & (runs.error < SUCCESS)).sum()}
    )


if __name__ == "__main__":
    parser = cases.parser(__doc__, "forecasts")
    parser.add_argument("--calibration", action="store_true", help="run the calibration set-ups")
    options = parser.parse_args()
    # Those left out differ from another only by their optimiser, or are made for gradient descent.
    set_ups = (CALIBRATION if options.calibration else SCORED).items()
    plain = {"optimizer": "adam", "steps": 4000}
    table = cases.measured(measure, [n for n, s in set_ups if s["training"] == plain], options)
    moved = table[np.abs(np.log(table.stays / table.error)) > np.log(2)]
    print("Median factors by which the final error is missed")
    print(table.groupby(["share", "optimizer"]).apply(scores).round(2).to_string())
    print(table.groupby("share").apply(scores).round(2).to_string())
    print("Where the error still changed by more than a factor of 2")
    by_method = moved.groupby(["share", moved.optimizer.str.split().str[0]])
    print(by_method.apply(scores).round(2).to_string())
