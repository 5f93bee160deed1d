"""The runs on which the scorecard is published. They were first judged after the rules were frozen.

The causes are model-labelled, from how each run was built, as in scored_runs.py.
"""

from typing import Any

import held_out_problems as p
from public_problems import Study
from scored_runs import ADAM, DECAYING, LBFGS, NEWTON, SOAP, Scored, adam, run

USUAL = adam(3e-3, 2000, decay=0.1)


def forward() -> dict[str, Scored]:
    """The runs on forward problems in one or two coordinates."""
    return {
        "beam, L-BFGS": run(p.beam(), LBFGS, "imbalance"),
        "beam, Gauss–Newton": run(p.beam(), NEWTON),
        "beam without slopes": run(p.beam(clamped=False), ADAM, "unidentifiable"),
        "tapered rod, Adam": run(p.tapered_rod(), DECAYING),
        "tapered rod, step 2e-6": run(p.tapered_rod(), adam(2e-6), "small-step"),
        "tapered rod, step 0.8": run(p.tapered_rod(), adam(0.8), "saturation"),
        "tapered rod, size 1e4": run(p.tapered_rod(size=1e4), ADAM, "imbalance"),
        "tapered rod, far in float32": run(
            p.tapered_rod(start=2e6), ADAM, "precision", scale_inputs=True, precision="float32"
        ),
        "chirp, slow": run(p.chirp(4), SOAP),
        "chirp, fast": run(p.chirp(45), ADAM, "spectral-bias"),
        "turning point, wide": run(p.turning_point(0.5), ADAM),
        "turning point, thin": run(p.turning_point(0.005), ADAM, "singularity"),
        "leaking rod": run(p.leaking_rod(), ADAM, "inconsistent"),
        "free string": run(p.free_string(), ADAM, "trivial-solution"),
        "Riccati, short": run(p.riccati(3, 1), ADAM),
        "Riccati, long": run(p.riccati(18, 3.5), ADAM, "causality"),
        "limit cycle, slow": run(p.limit_cycle(2), DECAYING),
        "limit cycle, fast": run(p.limit_cycle(20), ADAM, "causality"),
        "Fisher, Adam": run(p.fisher(), ADAM),
        "Fisher, SOAP": run(p.fisher(), SOAP),
        "Fisher, batches of 2": run(p.fisher(), adam(3e-2, batch=2), "noise-floor"),
        "kink, L-BFGS": run(p.kink(), LBFGS),
        "kink, ReLU": run(p.kink(), ADAM, "rough-activation", activation="relu"),
        "soliton, Adam": run(p.soliton(), DECAYING),
        "soliton, Gauss–Newton": run(p.soliton(), NEWTON),
        "dispersive wave, slow": run(p.dispersive_wave(3), USUAL),
        "dispersive wave, fast": run(p.dispersive_wave(60), USUAL, "causality"),
        "Liouville, Adam": run(p.liouville(), DECAYING),
        "Liouville, 1 unit": run(p.liouville(), NEWTON, "capacity", depth=1, width=1),
        "cylinder, SOAP": run(p.cylinder(), SOAP),
        "creeping flow, Adam": run(p.creeping_flow(), DECAYING),
        "checked sheet, coarse": run(p.checked_sheet(3, 256), LBFGS),
        "checked sheet, 7 points": run(p.checked_sheet(7, 7), ADAM, "undersampling"),
        "checked sheet, fine": run(p.checked_sheet(25, 1024), USUAL, "spectral-bias"),
    }


def gridless() -> dict[str, Scored]:
    """The runs that are inverse, parametric or of more than three coordinates."""

    def scaled(
        study: Study, training: Study = USUAL, cause: str | None = None, **network: Any
    ) -> Scored:
        return run(study, training, cause, **{"width": 32, "scale_inputs": True} | network)

    def inverse(study: Study, training: Study, cause: str | None = None, **truth: float) -> Scored:
        return scaled(study, training, cause)._replace(truth=truth)

    return {
        "phase field in 5": scaled(p.phase_field(5)),
        "phase field in 12": scaled(p.phase_field(12), SOAP | {"steps": 1000}),
        "phase field, step 1e-5": scaled(p.phase_field(5), adam(1e-5, 2000), "small-step"),
        "phase field, ReLU": scaled(p.phase_field(5), USUAL, "rough-activation", activation="relu"),
        "regulator in 5": scaled(p.regulator(4)),
        "regulator in 9": scaled(p.regulator(8)),
        "regulator, 2 units": scaled(p.regulator(4), NEWTON, "capacity", depth=1, width=2),
        "Fokker–Planck, Adam": scaled(p.fokker_planck()),
        "Fokker–Planck, SOAP": scaled(p.fokker_planck(), SOAP | {"steps": 1000}),
        "Fokker–Planck, step 0.8": scaled(p.fokker_planck(), adam(0.8, 2000), "saturation"),
        "sound, low": scaled(p.sound(2)),
        "sound, high": scaled(p.sound(25), USUAL, "spectral-bias"),
        "fin, Adam": scaled(p.fin()),
        "fin, Gauss–Newton": scaled(p.fin(), NEWTON | {"steps": 40}, width=20),
        "fin, batches of 2": scaled(p.fin(), adam(3e-2, 2000, batch=2), "noise-floor"),
        "pipe, slow": scaled(p.pipe(1, 6)),
        "pipe, fast": scaled(p.pipe(100, 300), USUAL, "singularity"),
        "option, Adam": scaled(p.option(), USUAL, "singularity"),
        "kinetics, Adam": scaled(p.kinetics()),
        "kinetics, L-BFGS": scaled(p.kinetics(), LBFGS),
        "falling, early": scaled(p.falling(2, 0.5)),
        "falling, late": scaled(p.falling(10, 2), USUAL, "causality"),
        "growth rate, exact": inverse(p.growth_rate(60, 0), LBFGS, k=6),
        "growth rate, noisy": inverse(p.growth_rate(200, 0.02), DECAYING, k=6),
        "two rates, exact": inverse(p.two_rates(20, 0), DECAYING, j=2, k=0.7),
        "two rates, noisy": inverse(p.two_rates(60, 0.01), LBFGS, j=2, k=0.7),
        "plume, exact": inverse(p.plume(100, 0), USUAL, k=0.5),
        "plume, noisy": inverse(p.plume(300, 0.02), USUAL, k=0.5),
        "stiffness, huge": inverse(p.stiffness(2000), USUAL, "small-step", k=2000),
        "cooling with two factors": scaled(
            p.cooling("u_t = -a*b*u", {"a": 1.0, "b": 1.0}), USUAL, "unidentifiable"
        ),
        "cooling by the wrong law": scaled(
            p.cooling("u_t = -k*t^2", {"k": 1.0}), USUAL, "inconsistent"
        ),
        "clearance, exact": scaled(p.clearance(30, 0), DECAYING),
        "clearance, noisy": scaled(p.clearance(100, 0.003), DECAYING),
        "potential, exact": scaled(p.potential(150), LBFGS),
        "hidden wall, exact": scaled(p.hidden_wall(40, 0)),
        "hidden wall, noisy": scaled(p.hidden_wall(150, 0.02)),
    }


def held_out() -> dict[str, Scored]:
    return forward() | gridless()
