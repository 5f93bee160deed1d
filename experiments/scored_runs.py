"""The runs on which the rules of the verdict and of the causes were tuned.

Each `cause` is model-labelled: by how the run was built, or by the cure that is published for its
problem. It counts only if the run fails. A run that fails without one is left out of that figure.
"""

from pathlib import Path
from typing import Any, NamedTuple

import gridless_problems
import mistakes
import public_problems
import set_ups
import varied_problems
from public_problems import Study


class Scored(NamedTuple):
    """`truth` has the unknowns' true values. A study without an exact solution has no one such."""

    study: Study
    cause: str | None = None
    truth: dict[str, float] = {}  # noqa: RUF012
    precision: str = "float64"


def adam(rate: float = 1e-3, steps: int = 4000, **more: Any) -> Study:
    return {"optimizer": "adam", "learning_rate": rate, "steps": steps} | more


ADAM, DECAYING, USUAL = adam(), adam(5e-3, decay=0.02), adam(3e-3, 2000, decay=0.1)
LBFGS = adam(steps=1500, then=[{"optimizer": "lbfgs", "steps": 1000}])
SOAP = {"optimizer": "soap", "learning_rate": 3e-3, "steps": 2000, "schedule": "cosine"}
BALANCED = SOAP | {"batch": 256, "weighting": "gradient-norm", "weight_smoothing": 0.9}
NEWTON = {"optimizer": "gauss-newton", "steps": 100}


def run(
    study: Study, training: Study, cause: str | None = None, k: float = 0, **network: Any
) -> Scored:
    precision = network.pop("precision", "float64")
    plain = {"depth": 3, "width": 24, "parameterization": "standard"}
    stated = {"network": plain | study.get("network", {}) | network, "training": training}
    return Scored(study | stated, cause, {"k": k} if k else {}, precision)


def _offset(study: Study, level: float) -> Study:
    """Coordinates far from 0, as those of a map or a calendar are."""
    domain = {name: [level, level + 1] for name in study["domain"]}
    exact = study["exact"]["u"].replace("x", f"(x - {level})")
    return study | {"domain": domain, "exact": {"u": exact}}


def _gridless() -> dict[str, Scored]:
    """The parametric, inverse and many-dimensional runs on which the refined copies were tuned."""
    g, training = gridless_problems, USUAL

    def scaled(study: Study, cause: str | None = None) -> Scored:
        return run(study, training, cause, width=32, scale_inputs=True)

    return {
        "drift in 21 coordinates": scaled(g.gradient_dependent(20)),
        "front over its viscosity": scaled(g.burgers_over_viscosity()),
        "shock over its viscosity": scaled(g.burgers_over_viscosity(0.002), "singularity"),
        "Kovasznay over Re": scaled(g.kovasznay_over_reynolds()),
        "convection over slow speeds": scaled(g.convection_over_speed(1, 4)),
        "convection over fast speeds": scaled(g.convection_over_speed(40, 60), "causality"),
        "growth, short": scaled(g.growth_from_a_seed(6, 0.05), "causality"),
        "growth from a tiny seed": scaled(g.growth_from_a_seed(20, 1e-4), "causality"),
        "conductivity field, noisy": scaled(g.conductivity_field()),
        "conductivity field, exact": scaled(g.conductivity_field(200, 0)),
        "reaction rate, gentle": scaled(g.reaction_rate("1 + x^2", 40, 0.01)),
        "reaction rate, wavy": scaled(g.reaction_rate("1.5 + sin(6*x)", 40, 0.01, seed=3)),
        "vortex from data": scaled(g.vortex_from_data())._replace(truth={"nu": 0.1}),
        "vortex from noisy data": scaled(g.vortex_from_data(noise=0.05))._replace(
            truth={"nu": 0.1}
        ),
        "ripples, gentle": scaled(g.ripples(6, 1)),
        "ripples, fine": scaled(g.ripples(6, 8), "undersampling"),
        "ripples, 12 points": scaled(g.ripples(6, 1.5, 12), "undersampling"),
        "warm cube": scaled(g.warm_cube()),
        "warm cube, step 1e-5": run(g.warm_cube(), adam(1e-5, 2000), "small-step"),
        "warm cube, step 1": run(g.warm_cube(), adam(1.0, 2000), "saturation"),
        "warm cube, 2 units": run(g.warm_cube(), NEWTON, "capacity", depth=1, width=2),
        "drifting cube, slow": scaled(g.drifting_cube(0.5)),
        "drifting cube, fast": scaled(g.drifting_cube(8), "causality"),
        "membrane over long waves": scaled(g.membrane_over_waves(1, 2)),
        "membrane over short waves": run(
            g.membrane_over_waves(15, 20), training | {"batch": 256}, "spectral-bias"
        ),
        "spring over low frequencies": scaled(g.spring_over_frequency(1, 3)),
        "spring over high frequencies": scaled(g.spring_over_frequency(15, 25), "imbalance"),
        "spring from readings": scaled(g.spring_from_readings(2, 60, 0.01))._replace(
            truth={"k": 4.25, "c": 1.0}
        ),
        "stiff spring from readings": scaled(
            g.spring_from_readings(10, 100, 0.02), "small-step"
        )._replace(truth={"k": 100.25, "c": 1.0}),
        "first heat from later data": scaled(g.heat_from_later_data(150, 0.0)),
        "first heat from noisy data": scaled(g.heat_from_later_data(150, 0.02)),
        "source field, exact": scaled(g.source_field(100, 0)),
        "source field, noisy": scaled(g.source_field(400, 0.02)),
    }


def _first_families(folder: Path | None) -> dict[str, Scored]:
    s, m = set_ups, mistakes
    found = _gridless() | {
        "poisson, easy": run(s.poisson(1.5), ADAM),
        "poisson, L-BFGS": run(s.poisson(3), LBFGS),
        "poisson, 14 half-waves": run(s.poisson(14), ADAM, "spectral-bias"),
        "poisson, step 1e-6": run(s.poisson(1.5), adam(1e-6), "small-step"),
        "poisson, step 0.7": run(s.poisson(2), adam(0.7), "saturation"),
        "poisson, 4 points": run(s.poisson(5, 4), ADAM, "undersampling"),
        "poisson, 2 units": run(s.poisson(7), NEWTON, "capacity", depth=1, width=2),
        "poisson, far in float32": run(
            _offset(s.poisson(3), 3e6), ADAM, "precision", scale_inputs=True, precision="float32"
        ),
        "helmholtz, Gauss–Newton": run(s.helmholtz(11), NEWTON),
        "heat, SOAP": run(s.heat(1.5, 0.1), SOAP),
        "heat, step 2e-5": run(s.heat(1.5, 0.1), adam(2e-5), "small-step"),
        "heat, batches of 2": run(s.heat(1.5, 0.1), adam(2e-2, batch=2), "noise-floor"),
        "convection, speed 3": run(s.convection(3), ADAM),
        "convection, speed 30": run(s.convection(30), ADAM, "causality"),
        "insulated plate": run(m.insulated(), ADAM, "inconsistent"),
        "heat with one end": run(m.heat_with_one_end(), ADAM, "unidentifiable"),
        "narrow load": run(m.narrow_load(3e-4, 0.62), ADAM, "singularity"),
        "quench": run(m.quench(1.0), ADAM, "singularity"),
        "quench, Gauss–Newton": run(m.quench(1.0), NEWTON, "singularity"),
        "logistic, long": run(m.logistic(25, 0.005), ADAM, "causality"),
        "logistic, short": run(m.logistic(5, 0.1), LBFGS),
        "decay rate, huge": run(m.decay_rate(2, 1e-5), ADAM, "small-step", 2e5),
        "diffusivity, noisy": run(m.diffusivity(0.1, 200, 0.05), DECAYING, None, 0.1),
        "diffusivity, tiny": run(m.diffusivity(2e-4, 100, 0), ADAM, "small-step", 2e-4),
    }
    if folder is None:
        return found
    p = public_problems.problems(folder)
    return found | {
        "Burgers1d, Adam": run(p["Burgers1d"], ADAM, "singularity"),
        "Burgers1d, SOAP in batches": run(p["Burgers1d"], BALANCED, "singularity"),
        "Poisson2d-C, Adam": run(p["Poisson2d-C"], ADAM, "imbalance"),
        "Poisson2d-C, SOAP in batches": run(p["Poisson2d-C"], BALANCED),
        "NS2d-C, Adam": run(p["NS2d-C"], ADAM),
        "NS2d-C, Gauss–Newton": run(p["NS2d-C"], NEWTON),
        "Wave1d, Adam": run(p["Wave1d"], ADAM, "spectral-bias"),
        "Wave1d, Gauss–Newton": run(p["Wave1d"], NEWTON | {"steps": 300}, "spectral-bias"),
        "Poisson5D, Adam": run(p["Poisson5D"], ADAM),
        "Poisson5D, step 3e-6": run(p["Poisson5D"], adam(3e-6, 2000), "small-step"),
        "Allen-Cahn, Adam": run(p["Allen-Cahn"], ADAM, "causality"),
        "Allen-Cahn, SOAP in windows": run(p["Allen-Cahn"], BALANCED | {"windows": 3}),
        "Advection, Adam": run(p["Advection"], ADAM, "causality"),
    }


def _second_families(folder: Path | None) -> dict[str, Scored]:
    s, m = set_ups, mistakes
    found = {
        "layer, wide": run(s.layer(0.2), LBFGS),
        "layer, thin": run(s.layer(0.002), ADAM, "singularity"),
        "layer, step 3e-6": run(s.layer(0.2), adam(3e-6), "small-step"),
        "front, Adam": run(s.front(3), ADAM),
        "front, SOAP": run(s.front(12), SOAP),
        "front, step 1": run(s.front(5), adam(1.0), "saturation"),
        "front, far in float32": run(
            _offset(s.front(4), 5e6), ADAM, "precision", scale_inputs=True, precision="float32"
        ),
        "two scales": run(s.two_scales(30), ADAM, "spectral-bias"),
        "plate, Adam": run(s.plate(1, 1), DECAYING),
        "plate, Gauss–Newton": run(s.plate(2, 3), NEWTON),
        "plate, 6 × 6": run(s.plate(6, 6, 1024), ADAM, "spectral-bias"),
        "plate, 8 points": run(s.plate(2, 2, 8), ADAM, "undersampling"),
        "plate, 3 units": run(s.plate(2, 2), NEWTON, "capacity", depth=1, width=3),
        "plate, batches of 4": run(s.plate(1, 1), adam(2e-2, batch=4), "noise-floor"),
        "plate, ReLU": run(s.plate(1, 1), ADAM, "rough-activation", activation="relu"),
        "three conditions": run(m.three_conditions(), ADAM, "inconsistent"),
        "both ends of time": run(m.both_ends_of_time(), SOAP, "inconsistent"),
        "wave without speed": run(m.wave_without_speed(), ADAM, "unidentifiable"),
        "hot spot": run(m.hot_spot(2e-3), ADAM, "singularity"),
        "stepped wall": run(m.stepped_wall(), ADAM, "singularity"),
        "bistable, long": run(m.bistable(30), ADAM, "causality"),
        "bistable, short": run(m.bistable(2), NEWTON),
        "speed, noisy": run(m.speed(0.6, 300, 0.1), DECAYING, None, 0.6),
        "speed, exact": run(m.speed(0.6, 80, 0), LBFGS, None, 0.6),
        "conductivity, huge": run(m.conductivity(400), ADAM, "small-step", 400),
    }
    if folder is None:
        return found
    p, scaled = public_problems.problems(folder), {"scale_inputs": True}
    return found | {
        "Poisson2d-CG, Adam": run(p["Poisson2d-CG"], ADAM, "imbalance"),
        "Poisson2d-CG, SOAP in batches": run(p["Poisson2d-CG"], BALANCED),
        "Poisson2d-CG, Gauss–Newton": run(p["Poisson2d-CG"], NEWTON | {"steps": 200}, "imbalance"),
        "Poisson2d-CG, step 1e-5": run(p["Poisson2d-CG"], adam(1e-5, 2000), "small-step"),
        "Heat2d-MS, Adam": run(p["Heat2d-MS"], ADAM, "spectral-bias"),
        "Heat2d-MS, SOAP in batches": run(p["Heat2d-MS"], BALANCED, "spectral-bias"),
        "Heat2d-LT, Adam": run(p["Heat2d-LT"], ADAM, "causality", **scaled),
        "NS2d-CG, Adam": run(p["NS2d-CG"], ADAM, **scaled),
        "NS2d-CG, Gauss–Newton": run(p["NS2d-CG"], NEWTON, **scaled),
        "Heat5D, Adam": run(p["Heat5D"], adam(3e-3, 3000, batch=256)),
        "Heat5D, Adam then L-BFGS": run(p["Heat5D"], LBFGS),
        "Heat5D, step 1e-5": run(p["Heat5D"], adam(1e-5, 2000, batch=256), "small-step"),
        "HInv, Adam": run(p["HInv"], adam(steps=2000)),
        "HInv, SOAP in batches": run(p["HInv"], BALANCED),
        "KdV, Adam": run(p["KdV"], ADAM, "causality"),
        "KdV, SOAP in windows": run(p["KdV"], BALANCED | {"windows": 3}),
        "Kuramoto-Sivashinsky, Adam": run(p["Kuramoto-Sivashinsky"], adam(steps=2000), "causality"),
    }


def _varied_forward() -> dict[str, Scored]:
    """The runs on forward problems in one or two coordinates."""
    p = varied_problems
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


def _varied_gridless() -> dict[str, Scored]:
    """The runs that are inverse, parametric or of more than three coordinates."""
    p = varied_problems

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


def tuning(folder: Path | None) -> dict[str, Scored]:
    varied = _varied_forward() | _varied_gridless()
    return _first_families(folder) | _second_families(folder) | varied
