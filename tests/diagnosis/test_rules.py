"""Each rule on evidence that is made of plain numbers, with no network and no training."""

import dataclasses
import graphlib
import types

import numpy as np
import pytest

from pinntk.diagnosis.causes import all_rules, shown
from pinntk.diagnosis.evidence import Evidence, Steps, StrandedUnknown, Undetermined, Unreached
from pinntk.diagnosis.rules import RULES
from pinntk.error.consistency import Incompatibility
from pinntk.error.thresholds import THRESHOLDS
from pinntk.geometry.box import Box
from pinntk.kernels.base import Smoothness
from pinntk.problem.singularities import Feature
from pinntk.study.materials import Materials
from pinntk.study.snapshot import History
from pinntk.training.controls.ceiling import Peak
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.run import Status

FLOAT32 = np.dtype(np.float32)


def steps(method="adam", rate=1e-3, **more):
    return Steps(OPTIMIZERS.load(method), 1000, rate, **more)


def history(*losses):
    """A loss that passes through these values, geometrically, in 1,000 steps."""
    logs = np.interp(np.linspace(0, 1, 1000), np.linspace(0, 1, len(losses)), np.log(losses))
    return History(np.arange(1000), np.exp(logs))


def bouncing(smooth, by=0.5):
    return smooth._replace(losses=smooth.losses * (1 + by * (smooth.steps % 2)))


def over_time(*errors):
    """These errors in spans of time, of a solution of size 1."""
    return np.column_stack([np.linspace(0, 1, len(errors)), errors, np.ones(len(errors))])


def box(low=0.0, high=1.0):
    return Box(("x", "t"), np.array([low, 0.0]), np.array([high, 1.0]))


def feature(kind, *terms, seen=0):
    return Feature(kind, terms, np.array([0.25, 0.0]), np.array([0.001, 0.0]), 3.0, seen, 0.002)


def by_term(pde, wall):
    return {"pde": pde, "wall": wall}


def incompatibility(*left):
    points = np.column_stack([np.linspace(0, 1, len(left)), np.zeros(len(left))])
    rows = {"wall": slice(0, len(left))}
    return Incompatibility(0.2, by_term(1e-6, 0.9), points, np.array(left), rows)


UNEXPLAINED = {  # a run that fails, with no sign of any cause
    "status": Status.finished,
    "step": 1000,
    "steps_ahead": 0,
    "in_users_loop": False,
    "steps": steps(),
    "history": history(1, 1e-3),
    "dtype": np.dtype(np.float64),
    "target": 0.1,
    "failing": True,
    "error": 0.3,
    "errors_by_term": by_term(0.25, 0.05),
    "error_by_time": over_time(0.3, 0.3, 0.3, 0.3),
    "amplification": 1.0,
    "solution_size": 1.0,
    "field_sizes": {"u": 1.0},
    "steepest": None,
    "round_off": None,
    "stranded_unknown": None,
    "box": box(),
    "fields": ["u"],
    "equations": ["pde"],
    "conditions": ["wall"],
    "interior": ["pde"],
    "point_counts": by_term(400, 40),
    "stated_weights": by_term(1.0, 1.0),
    "features": [],
    "peak": None,
    "time_direction": 1,
    "constant_solution": None,
    "incompatibility": None,
    "misfit": {},
    "undetermined": None,
    "failing_points": {},
    "undefined_at_start": {},
    "bounded_operations": [],
    "parameters": 1000,
    "operator_order": 2,
    "smoothness": Smoothness("tanh"),
    "is_piecewise_linear": False,
    "can_scale_inputs": True,
    "has_random_features": False,
    "is_linear": True,
    "training_losses": by_term(1e-3, 1e-4),
    "held_out_losses": by_term(1e-3, 1e-4),
    "quadrature_losses": {},
    "materials": None,
    "has_an_unmatched_flux": False,
    "largest_term": "pde",
    "residual_cycles": 1.0,
    "residual_peak": np.array([0.5, 0.5]),
    "kernel_rows": 440,
    "term_rates": by_term(10.0, 5.0),
    "initial_term_rates": by_term(10.0, 5.0),
    "mode_counts": (30, 30),
    "stability_limit": 0.1,
    "preconditioned_rate": 1e4,
    "equivalent_steps": 1e4,
    "slow_share": 0.2,
    "beyond_any_optimiser": Unreached(60.0, 0.1, 1e-9),
    "below_round_off": Unreached(60.0, 0.1, 1e-6),
    "error_if_continued": 0.25,
    "error_if_balanced": 0.25,
    "calm_error": 0.29,
}

DIVERGED = {"status": Status.diverged}
SLOW_WAVE = {"slow_share": 0.9, "residual_cycles": 6.0}
STARVED = {"term_rates": by_term(1000.0, 5.0)}
WALL_AT_FAULT = {"errors_by_term": by_term(0.02, 0.28)}
WALL_MISSED = WALL_AT_FAULT | {
    key: by_term(1e-3, 0.04) for key in ("training_losses", "held_out_losses")
}
POLE = Peak("pde", (0, (0, 2)), np.array([0.001, 0.5]), 1e6, 30, 0.99)
RELU = Smoothness("relu", 0)

# For each sign of a cause: the cause, evidence of it, words of the finding, and the one change that
# takes the sign away.
CASES = {
    "undefined at the start": (
        "not-finite",
        {"status": Status.failed, "failing_points": {"pde": 7}, "undefined_at_start": {"pde": []}},
        "The term pde, or its slope, is not finite for the initial network at 7",
        {"status": Status.finished},
    ),
    "leaves a range": (
        "not-finite",
        DIVERGED | {"bounded_operations": ["sqrt(u) in terms.pde"]},
        "left the range in which sqrt(u) in terms.pde",
        {"history": history(1, 1e30)},
    ),
    "zero": (
        "trivial-solution",
        {"constant_solution": (np.zeros(1), 0.0)},
        "With every field zero",
        {"constant_solution": None},
    ),
    "another constant": (
        "trivial-solution",
        {"constant_solution": (np.array([2.0]), 0.0)},
        "the constant 2,",
        {"constant_solution": None},
    ),
    "contradiction in one place": (
        "inconsistent",
        {"incompatibility": incompatibility(0.01, 0.02, -0.9)},
        "No function meets wall together. The best one misses by 20.0% of the right sides, most "
        "near x = 1, t = 0",
        {"incompatibility": None},
    ),
    "contradiction everywhere": (
        "inconsistent",
        {"incompatibility": incompatibility(0.8, 0.9, 0.8)},
        "all over wall",
        {"incompatibility": None},
    ),
    "data that do not fit": (
        "inconsistent",
        {"misfit": {"seen": 0.4}},
        "nearest to seen misses it by 40%",
        {"misfit": {}},
    ),
    "missing condition": (
        "unidentifiable",
        {"undetermined": Undetermined(1e-9, ["u"], lacking=["u_t at t = 0"])},
        "No term states u_t at t = 0",
        {"undetermined": None},
    ),
    "spike": (
        "point-source",
        {"features": [feature("spike", "pde", seen=2)]},
        "The source of pde is a spike of height 3 near x = 0.25",
        {"features": [feature("spike", "pde", seen=20)]},
    ),
    "spike before training": (
        "point-source",
        {"features": [feature("spike", "wall")], "step": 0, "failing": False},
        "The right side of wall",
        {"step": 1000},
    ),
    "two derivatives of a kink": (
        "rough-activation",
        {"smoothness": RELU, "failing": False},
        "order 2, and relu is only continuous",
        {"operator_order": 1},
    ),
    "one derivative of a kink": (
        "rough-activation",
        {"smoothness": RELU, "operator_order": 1},
        "order 1",
        {"operator_order": 0},
    ),
    "the user's ReLU model": (
        "rough-activation",
        {"smoothness": None, "is_piecewise_linear": True},
        "second derivative is zero",
        {"is_piecewise_linear": False},
    ),
    "a kink under one network": (
        "interface",
        {"materials": Materials("pde", "x = 0.4", "")},
        "a coefficient jumps at x = 0.4. The solution has a kink",
        {"failing": False},
    ),
    "a cheated quadrature": (
        "coarse-quadrature",
        {"quadrature_losses": {"pde": (1e-3, 0.5)}},
        "0.001 under the quadrature of training, and 0.5 at the same points",
        {"quadrature_losses": {"pde": (0.4, 0.5)}},
    ),
    "merged coordinates": (
        "precision",
        {"dtype": FLOAT32, "round_off": ("x", 0.5)},
        "In float32, x takes only about 2 values",
        {"round_off": None},
    ),
    "buried modes": (
        "precision",
        {
            "dtype": FLOAT32,
            "steps": steps("gauss-newton", None),
            "below_round_off": Unreached(60.0, 0.9, 1e-6),
        },
        "90% of the loss lies in modes whose rates are below the round-off of float32",
        {"steps": steps("adam")},
    ),
    "shrunken kernel": (
        "saturation",
        {"steps": steps(rate=0.5), "initial_term_rates": by_term(1e5, 5.0)},
        "the kernel of pde is 1e+04 times smaller",
        {"steps": steps(rate=0.005)},
    ),
    "lost modes": (
        "saturation",
        {"steps": steps(rate=0.5), "mode_counts": (30, 4)},
        "4 of the 30 modes",
        {"mode_counts": (30, 20)},
    ),
    "divergence": ("unstable-step", DIVERGED, "the run diverged", {"status": Status.finished}),
    "descent beyond its limit": (
        "unstable-step",
        {"steps": steps("gd", 0.5), "history": bouncing(history(1, 0.1))},
        "The step 0.5 is beyond the stability limit 0.1",
        {"stability_limit": 1.0},
    ),
    "lost progress": (
        "unstable-step",
        {"history": history(1, 1e-3, 0.5, 0.5)},
        "ends at 0.5 after a low of 0.001",
        {"steps": steps(adapts_weights=True)},
    ),
    "huge unknown": (
        "unknown-scale",
        {"stranded_unknown": StrandedUnknown("k", 2.0, 400.0, [390, 410], 1.0, 1e-3)},
        "move it by 1 at most. Write 400*k",
        {"stranded_unknown": None},
    ),
    "tiny unknown": (
        "unknown-scale",
        {"stranded_unknown": StrandedUnknown("k", 1e-3, 2e-4, [1e-4, 3e-4], 1.0, 1e-3)},
        "as small as a few steps of 0.001",
        {"stranded_unknown": None},
    ),
    "timid Adam": (
        "small-step",
        {"steps": steps(rate=1e-6)},
        "largest rate of Adam is 0.01",
        {"preconditioned_rate": 1e8},
    ),
    "timid descent": (
        "small-step",
        {"steps": steps("gd", 1e-6)},
        "stable up to 2",
        {"steps": steps("gd", 1e-6, is_stated=False)},
    ),
    "few parameters": (
        "capacity",
        {"parameters": 10, "beyond_any_optimiser": Unreached(7.0, 0.9, 1e-9)},
        "10 parameters give its kernel only 7 modes",
        {"kernel_rows": 8},
    ),
    "too few parameters for so many points": (
        "capacity",
        {"parameters": 10, "beyond_any_optimiser": Unreached(7.0, 0.9, 1e-9)},
        "10 parameters give its kernel only 7 modes",
        {"held_out_losses": by_term(1.0, 1e-4)},
    ),
    "few parameters that have saturated": (
        "capacity",
        {"parameters": 5, "mode_counts": (5, 1), "beyond_any_optimiser": Unreached(1.0, 0.9, 1e-9)},
        "5 parameters give its kernel only 1 mode,",
        {"parameters": 1000},
    ),
    "Adam on random features": (
        "iterated-solve",
        SLOW_WAVE | {"has_random_features": True},
        "linear in the 1,000 trained parameters",
        {"is_linear": False},
    ),
    "random features that are fitted": (
        "poor-features",
        SLOW_WAVE | {"has_random_features": True, "steps": steps("gauss-newton", None)},
        "no step can change the features",
        {"held_out_losses": by_term(1.0, 1e-4)},
    ),
    "small batches": (
        "noise-floor",
        {"steps": steps(batch=2), "calm_error": 0.05},
        "batches of 2 points: 100 calm steps would take it from 0.3 to 0.05",
        {"steps": steps(batch=2, final_share=0.01)},
    ),
    "batches that scatter": (
        "noise-floor",
        {"steps": steps(batch=2), "history": bouncing(history(1, 0.1, 0.1), by=2)},
        "it changes by a factor of 3, and it has stopped falling",
        {"history": bouncing(history(1, 1e-6), by=2)},
    ),
    "batches that scatter, where no wave is left": (
        "noise-floor",
        {"steps": steps(batch=2), "history": bouncing(history(1, 0.1, 0.1), by=2)},
        "Batches of 2 points",
        {"residual_cycles": 6.0},
    ),
    "below the Nyquist rate": (
        "aliasing",
        {"residual_cycles": 12.0, "held_out_losses": by_term(2e-3, 1e-4)},
        "about 12 cycles across the domain, which its 400 points",
        {"point_counts": by_term(600, 40)},
    ),
    "loses the solution": (
        "causality",
        {"error_by_time": over_time(0.01, 0.1, 0.5, 0.6)},
        "from the start and leaves it near t = 0.67",
        {"time_direction": 0},
    ),
    "has lost the solution": (
        "causality",
        {"error_by_time": over_time(0.6, 0.9, 1, 1)},
        "grows from 0.6 to 1",
        {"error_by_time": over_time(0.9, 0.9, 1, 1)},
    ),
    "meets the solution again": (
        "causality",
        {"error_by_time": over_time(0.1, 0.9, 0.9, 0.5, 0.01, 0.01)},
        "grows from 0.1 to 0.79",
        {"error_by_time": over_time(0.1, 0.2, 0.2, 0.1, 0.01, 0.01)},
    ),
    "grows against a solution of an ordinary size": (
        "causality",
        {"error_by_time": over_time(0.9, 2, 3, 3)},
        "grows from 0.9 to 3",
        {"solution_size": 5000.0},
    ),
    "unstable state": (
        "causality",
        {"amplification": 1e6},
        "amplifies an error 1e+06 times",
        {"amplification": 1.0},
    ),
    "gives up a smooth start": (
        "causality",
        WALL_AT_FAULT | {"error": 1.0, "calm_error": 1.0},
        "leaves the solution at once",
        {"residual_cycles": 9.0},
    ),
    "gives up a start that weights would not save": (
        "causality",
        WALL_AT_FAULT | {"error": 1.0, "calm_error": 1.0},
        "other weights are not forecast",
        {"error_if_balanced": 0.05},
    ),
    "backwards in time": (
        "causality",
        {"error_by_time": over_time(0.6, 0.5, 0.1, 0.01), "time_direction": -1},
        "from the end and leaves it near t = 0.33",
        {"time_direction": 1},
    ),
    "corner": (
        "singularity",
        {"features": [feature("corner", "wall", "start")]},
        "The terms wall and start disagree by 3 at t = 0",
        {"features": []},
    ),
    "jump": (
        "singularity",
        {"features": [feature("jump", "wall")]},
        "The term wall jumps by 3",
        {"features": []},
    ),
    "front": (
        "singularity",
        {"steepest": (np.array([0.5, 1.0]), 100.0, 0.01)},
        "a front or a corner near x = 0.5, t = 1",
        {"steepest": (np.array([0.5, 1.0]), 100.0, 0.3)},
    ),
    "front beside a wave": (
        "singularity",
        {"steepest": (np.array([0.5, 1.0]), 35.0, 0.01)},
        "within 1/35 of the domain",
        {"residual_cycles": 10.0},
    ),
    "small field": (
        "units",
        {"field_sizes": {"u": 1e-5}},
        "u is of size 1e-05",
        {"field_sizes": {"u": 0.1}},
    ),
    "large coordinates": (
        "units",
        {"box": box(0, 500)},
        "the coordinates are far from",
        {"can_scale_inputs": False},
    ),
    "a starved term causes the error": (
        "imbalance",
        STARVED | WALL_AT_FAULT,
        "pde converges 2e+02 times faster than wall",
        {"steps": steps(adapts_weights=True)},
    ),
    "weights would help": (
        "imbalance",
        STARVED | {"error_if_balanced": 0.01},
        "The slow terms cause 17%",
        {"error_if_balanced": 0.2},
    ),
    "conditions given up": (
        "unmet-conditions",
        WALL_MISSED,
        "misses wall by 20% of the solution's size",
        {"residual_cycles": 3.0},
    ),
    "pole": (
        "pole",
        {"peak": POLE},
        "Near x = 0.001, t = 0.5, the coefficient of u_tt",
        {"peak": POLE._replace(share=0.4)},
    ),
    "overfitted": (
        "undersampling",
        {"held_out_losses": by_term(0.5, 1e-4)},
        "0.001 on its training points and 0.5 between them",
        {"held_out_losses": by_term(1e-3, 2e-3)},
    ),
    "an overfitted term causes the error": (
        "undersampling",
        {"held_out_losses": by_term(0.5, 1e-4)},
        "The loss of pde",
        {"errors_by_term": by_term(0.01, 0.29)},
    ),
    "slow waves": ("spectral-bias", SLOW_WAVE, "about 6 cycles", {"residual_cycles": 1.0}),
}


def evidence(changes):
    assert set(changes) <= set(UNEXPLAINED)
    return types.SimpleNamespace(**UNEXPLAINED | changes)


def causes(changes, rules=None):
    return [finding.cause for _, finding in shown(rules or all_rules(), evidence(changes))]


def test_the_cases_cover_every_rule_and_every_measurement():
    assert {cause for cause, *_ in CASES.values()} == set(RULES)
    assert set(UNEXPLAINED) == set(Evidence.__annotations__)
    assert causes({}) == []


@pytest.mark.parametrize("case", CASES)
def test_a_rule_fires_on_its_sign(case):
    cause, signs, words, _ = CASES[case]
    ((_, finding),) = shown(all_rules(), evidence(signs))
    assert finding.cause == cause
    assert words in finding.evidence


@pytest.mark.parametrize("case", CASES)
def test_a_rule_is_silent_without_its_sign(case):
    cause, signs, _, change = CASES[case]
    assert RULES.load(cause)(cause).check(evidence(signs | change), THRESHOLDS) is None


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        (["spike", "timid Adam", "slow waves"], {"point-source"}),
        (["missing condition", "divergence"], {"unidentifiable", "unstable-step"}),
        (["timid Adam", "few parameters"], {"small-step"}),
        (["small field", "a starved term causes the error"], {"units"}),
        (["front", "a starved term causes the error"], {"singularity", "imbalance"}),
        (["slow waves", "a starved term causes the error"], {"spectral-bias", "imbalance"}),
        (["slow waves", "weights would help"], {"imbalance"}),
        # Causality explains the units, which then explain nothing themselves.
        (["loses the solution", "small field", "weights would help"], {"causality", "imbalance"}),
    ],
)
def test_a_cause_explains_its_symptoms_in_any_order_of_the_rules(cases, expected):
    signs = {key: value for case in cases for key, value in CASES[case][1].items()}
    assert set(causes(signs)) == set(causes(signs, all_rules()[::-1])) == expected


def test_no_rule_explains_itself_by_way_of_others():
    rules = all_rules()
    assert all(rule.explains <= set(RULES) for rule in rules)
    graph = {rule: [other for other in rules if other.accounts_for(rule)] for rule in rules}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(rules)


def test_what_only_an_explained_rule_needs_is_not_measured():
    found = evidence(CASES["timid Adam"][1])
    del found.errors_by_term, found.calm_error, found.steepest, found.slow_share
    assert [finding.cause for _, finding in shown(all_rules(), found)] == ["small-step"]


def test_a_rule_uses_the_thresholds_that_it_is_given():
    stricter = dataclasses.replace(THRESHOLDS, wave_cycles=10.0)
    assert not list(shown(all_rules(), evidence(SLOW_WAVE), stricter))
