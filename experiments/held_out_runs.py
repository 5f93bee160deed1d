"""The runs on which the scorecard is published. They were first judged after the rules were frozen.

The causes are model-labelled, from how each run was built, as in scored_runs.py.
"""

from typing import Any

import held_out_problems as p
from public_problems import Study
from scored_runs import ADAM, DECAYING, LBFGS, NEWTON, SOAP, USUAL, Scored, adam, run

SHORT_SOAP, SHORT_NEWTON = SOAP | {"steps": 1000}, NEWTON | {"steps": 40}


def forward() -> dict[str, Scored]:
    """The runs on forward problems in one or two coordinates."""
    return {
        "star, Adam": run(p.star(), ADAM),
        "star, Gauss–Newton": run(p.star(), NEWTON),
        "double layer, wide": run(p.double_layer(0.3), LBFGS),
        "double layer, thin": run(p.double_layer(0.002), ADAM, "singularity"),
        "injection, slow": run(p.injection(0.15), DECAYING),
        "injection, sudden": run(p.injection(0.002), ADAM, "singularity"),
        "lagoon, from day 0": run(p.lagoon(0), ADAM, scale_inputs=True),
        "lagoon, Julian date in float32": run(
            p.lagoon(2460000), ADAM, "precision", scale_inputs=True, precision="float32"
        ),
        "orbit, half a turn": run(p.orbit(3), LBFGS),
        "orbit, five turns": run(p.orbit(30), ADAM, "causality"),
        "elastica": run(p.elastica(), ADAM, "trivial-solution"),
        "soap film, Adam": run(p.soap_film(), DECAYING),
        "soap film, SOAP": run(p.soap_film(), SOAP),
        "soap film, 2 units": run(p.soap_film(), NEWTON, "capacity", depth=1, width=2),
        "tokamak, L-BFGS": run(p.tokamak(), LBFGS),
        "tokamak, ReLU": run(p.tokamak(), ADAM, "rough-activation", activation="relu"),
        "tokamak, step 0.6": run(p.tokamak(), adam(0.6), "saturation"),
        "thick pipe, SOAP": run(p.thick_pipe(), SOAP),
        "thick pipe, in metres": run(p.thick_pipe(1e-4), ADAM, "imbalance"),
        "antenna, long waves": run(p.antenna(3, 256), DECAYING),
        "antenna, short waves": run(p.antenna(22, 1024), USUAL, "spectral-bias"),
        "bumpy soil, Gauss–Newton": run(p.bumpy_soil(256), SHORT_NEWTON),
        "bumpy soil, 10 points": run(p.bumpy_soil(10), ADAM, "undersampling"),
        "groundwater, Adam": run(p.groundwater(), ADAM),
        "groundwater, step 4e-6": run(p.groundwater(), adam(4e-6), "small-step"),
        "dam break, Adam": run(p.dam_break(), DECAYING),
        "dam break, batches of 2": run(p.dam_break(), adam(3e-2, batch=2), "noise-floor"),
        "wave packet, brief": run(p.wave_packet(1.5), SOAP),
        "wave packet, three swings": run(p.wave_packet(19), USUAL, "causality"),
        "telegraph, L-BFGS": run(p.telegraph(), LBFGS),
        "telegraph without a first rate": run(p.telegraph(released=False), ADAM, "unidentifiable"),
        "filling channel": run(p.filling_channel(), ADAM, "inconsistent"),
    }


def _scaled(
    study: Study, training: Study = USUAL, cause: str | None = None, **network: Any
) -> Scored:
    return run(study, training, cause, **{"width": 32, "scale_inputs": True} | network)


def _inverse(study: Study, training: Study, cause: str | None = None, **truth: float) -> Scored:
    return _scaled(study, training, cause)._replace(truth=truth)


def gridless() -> dict[str, Scored]:
    """The runs that have more than three coordinates, are parametric or are inverse."""
    return {
        "Beltrami, Adam": _scaled(p.beltrami()),
        "Beltrami, step 1e-5": _scaled(p.beltrami(), adam(1e-5, 2000), "small-step"),
        "basket of 4": _scaled(p.basket(4), LBFGS),
        "basket of 11": _scaled(p.basket(11)),
        "basket, step 0.9": _scaled(p.basket(4), adam(0.9, 2000), "saturation"),
        "chain of 6, SOAP": _scaled(p.chain(6), SHORT_SOAP),
        "chain of 6, 16 points": _scaled(p.chain(6, 16, 24), USUAL, "undersampling"),
        "trapped beam, SOAP": _scaled(p.trapped_beam(1), SHORT_SOAP),
        "trapped beam, 3 units": _scaled(p.trapped_beam(1), NEWTON, "capacity", depth=1, width=3),
        "tissue, Adam": _scaled(p.tissue(1)),
        "tissue, in millikelvin": _scaled(p.tissue(5000), USUAL, "imbalance"),
        "mesons, long": _scaled(p.mesons(1.2)),
        "mesons, short": _scaled(p.mesons(8), USUAL, "spectral-bias"),
        "Hartmann, weak field": _scaled(p.hartmann(1, 4)),
        "Hartmann, strong field": _scaled(p.hartmann(150, 400), USUAL, "singularity"),
        "shaken plate, Adam": _scaled(p.shaken_plate()),
        "shaken plate, ReLU": _scaled(
            p.shaken_plate(), USUAL, "rough-activation", activation="relu"
        ),
        "shaken plate, SOAP": _scaled(p.shaken_plate(), SHORT_SOAP),
        "bond, Adam": _scaled(p.bond()),
        "bond, Gauss–Newton": _scaled(p.bond(), SHORT_NEWTON, width=20),
        "cantilever, L-BFGS": _scaled(p.cantilever(), LBFGS),
        "spins, slow": _scaled(p.spins(1, 3), SHORT_SOAP),
        "spins, fast": _scaled(p.spins(20, 30), USUAL, "causality"),
        "spins, batches of 3": _scaled(p.spins(1, 3), adam(2e-2, 2000, batch=3), "noise-floor"),
        "grating, fine": _scaled(p.grating(35, 50), USUAL, "spectral-bias"),
        "reactor without a power": _scaled(p.reactor(), USUAL, "trivial-solution"),
        "skydiver, exact": _inverse(p.skydiver(20, 0), LBFGS, g=2, c=0.5),
        "skydiver, noisy": _inverse(p.skydiver(100, 0.02), DECAYING, g=2, c=0.5),
        "skydiver, drag of 500": _inverse(
            p.skydiver(40, 0, unit=1000), USUAL, "small-step", g=2, c=500
        ),
        "motor with three unknowns": _scaled(p.motor(), USUAL, "unidentifiable"),
        "long wave, exact": _inverse(p.long_wave(150, 0), SOAP, a=1, b=1),
        "artery, exact": _inverse(p.artery(15, 0), SHORT_NEWTON, m=0.4),
        "artery, noisy": _inverse(p.artery(100, 0.03), DECAYING, m=0.4),
        "tomography, exact": _scaled(p.tomography(300, 0), SOAP),
        "tomography, noisy": _scaled(p.tomography(400, 0.005), DECAYING),
        "river bed, noisy": _scaled(p.river_bed(120, 0.005), DECAYING),
        "tumour, noisy": _inverse(p.tumour(80, 0.02), DECAYING, r=1.2, k=2),
        "ringing circuit without a coil": _scaled(p.ringing_circuit(), USUAL, "inconsistent"),
    }


def held_out() -> dict[str, Scored]:
    return forward() | gridless()
