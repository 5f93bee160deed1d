"""How well the diagnosis from a pilot run foretells the outcome of full training.

    uv run python experiments/scorecard.py [--calibration] [--seeds 3] [--workers 2]

The baselines get the threshold that suits them best on the scored runs themselves, which flatters
them. The diagnosis keeps the thresholds that it ships with.
"""

import functools
from typing import Any

import cases
import numpy as np
import scipy.stats
from set_ups import CALIBRATION, SCORED

import pinntk
from pinntk.diagnosis.diagnosing import diagnose
from pinntk.diagnosis.evidence import SUCCESS, Evidence
from pinntk.diagnosis.inspection import at_start
from pinntk.jobs.trials import outcome, within_budget
from pinntk.linalg.spectrum import spectrum
from pinntk.resources import computing
from pinntk.studies import running
from pinntk.studies.setup import Setup


def score(name: str, seeds: int) -> list[dict[str, Any]]:
    """What `analyse --no-train` concludes, then the full run, then its first remedy."""
    rows = []
    for seed in range(seeds):
        with computing():
            setup = Setup(pinntk.load_study((CALIBRATION | SCORED)[name]), seed)
            steps = setup.study.training.steps
            pilot = running.train(setup, [0, setup.plan.pilot_steps])
            diagnosis, findings, _ = diagnose(Evidence.of(setup, pilot))
            first = [finding.overrides for finding in findings if finding.overrides][:1]
            original = outcome(setup)
            tried = [
                outcome(setup, overrides=within_budget(given, steps))
                for given in first
                if set(given) - {"training.steps"}
            ]
            initial = spectrum(at_start(setup).matrix)
        rows.append(
            {
                "seed": seed,
                "called_success": diagnosis.success,
                "forecast": diagnosis.estimated_error,
                "error": original.error,
                "estimate_after": original.estimated_error,
                "resolved": diagnosis.to_json().get("resolved"),
                "findings": " ".join(finding.kind for finding in findings),
                "remedy_error": tried[0].error if tried else None,
                "lowered": (tried[0].error or np.inf) < (original.error or np.inf)
                if tried
                else None,
                "initial_loss": float(pilot.history[0]),
                "condition": float(
                    initial.eigenvalues[0] / max(initial.eigenvalues[-1], initial.noise_floor)
                ),
            }
        )
    return rows


def report(rows: list[dict[str, Any]]) -> None:
    def column(key: str) -> np.ndarray:
        return np.nan_to_num(np.array([row[key] for row in rows], float), nan=np.inf)

    errors = column("error")
    success = errors < SUCCESS
    print(f"\n{len(rows)} runs, of which {success.sum()} succeeded")
    calls = {
        "forecast": column("called_success") > 0,
        "estimate_after": column("estimate_after") < SUCCESS,
    }
    for key in ("initial_loss", "condition"):
        options = [column(key) < threshold for threshold in [*column(key), np.inf]]
        calls[key] = max(options, key=lambda call: (call == success).mean())
    for key, call in calls.items():
        correlation = scipy.stats.spearmanr(column(key), errors).statistic
        print(
            f"{key:15} right {(call == success).mean():.0%} (successes {call[success].sum()}/"
            f"{success.sum()}, failures {(~call[~success]).sum()}/{(~success).sum()}), "
            f"rank correlation {correlation:.2f}"
        )
    failed = [row for row, good in zip(rows, success, strict=True) if not good]
    tried = [row for row in failed if row["lowered"] is not None]
    cured = sum((row["remedy_error"] or np.inf) < SUCCESS for row in tried)
    print(
        f"first remedy: improved {sum(row['lowered'] for row in tried)} and cured {cured} of "
        f"{len(tried)} failures"
    )
    print(
        f"findings on {sum(bool(row['findings']) for row in rows if row not in failed)} successes"
    )
    for row, call, good in zip(rows, calls["forecast"], success, strict=True):
        if call != good:
            print(
                f"miss: {row['case']}, seed {row['seed']}: forecast {row['forecast']}, "
                f"error {row['error']}"
            )


def main() -> None:
    parser = cases.parser(__doc__, "scorecard")
    parser.add_argument("--calibration", action="store_true", help="run the calibration set-ups")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names = list(CALIBRATION if options.calibration else SCORED)[::-1]  # the slow ones first
    table = cases.measured(functools.partial(score, seeds=options.seeds), names, options)
    report(table.astype(object).where(table.notna(), None).to_dict("records"))


if __name__ == "__main__":
    main()
