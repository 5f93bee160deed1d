"""The processor time of a verdict on a 3 × 32 network, as the coordinates grow in number.

    taskset -c 0 uv run python experiments/judging_time.py --workers 1

Each network is judged twice from nothing, and the second time needs no compiling. One core keeps
idle threads out of the count. The time is also given in evaluations of the held-out residuals.
"""

import time

import cases
from gridless_problems import gradient_dependent

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.error.exact import solution_error
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

COORDINATES = ["4", "10", "20", "100"]
SET_UP = {
    "network": {"depth": 3, "width": 32, "parameterization": "standard", "scale_inputs": True},
    "training": {"optimizer": "adam", "learning_rate": 3e-3, "steps": 200},
}


def timed(coordinates: str) -> list[cases.Row]:
    study = pinntk.load_study(gradient_dependent(int(coordinates) - 1) | SET_UP)
    with computing():
        run, seconds = train(Experiment(study)), []
        for _ in range(2):
            experiment = Experiment(study).checked()
            began, snapshot = time.process_time(), Snapshot.after(experiment, run)
            assessment = assess(snapshot)
            verdict = assessment.verdict.name
            seconds.append(time.process_time() - began)
        began = time.process_time()
        snapshot.network.residuals(experiment.held_out_terms)
        evaluation = time.process_time() - began
        exact = experiment.problem.exact(experiment.test_points)
        return [
            {
                "error": solution_error(snapshot.network.fields, exact)["relative_l2"],
                "low": assessment.interval.low,
                "high": assessment.interval.high,
                "verdict": verdict,
                "method": assessment.accuracy.estimate.method,
                "first": seconds[0],
                "compiled": seconds[1],
                "evaluations": seconds[1] / evaluation,
            }
        ]


if __name__ == "__main__":
    options = cases.parser(__doc__, "judging_time").parse_args()
    print(cases.measured(timed, COORDINATES, options).to_string(float_format="{:.3g}".format))
