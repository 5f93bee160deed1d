"""`compare` ranks within one problem, at equal work too, and ties what the seeds cannot part."""

import json

import numpy as np
import pytest
import scipy.stats
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps import names
from pinntk.sweeps.problems import problem_numbers, statement_of
from pinntk.sweeps.ranking import Score, places
from pinntk.sweeps.scores import Seeds

FIT = {
    "domain": {"x": [0, 1]},
    "define": {"k": 3},
    "exact": {"u": "sin(k*x)"},
    "terms": {"fit": {"equation": "u = sin(k*x)", "points": 7}},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"steps": 60},
}
PDE = {"equation": "u_xx = -k"}
ENDS = {"equation": "u = 0", "on": "boundary"}
POISSON = {"domain": {"x": [0, 1]}, "define": {"k": 2}, "terms": {"pde": PDE, "ends": ENDS}}


def numbers(study, *overrides):
    return problem_numbers([statement_of(pinntk.load_study(study, one)) for one in overrides])


@pytest.mark.parametrize(
    ("overrides", "is_same"),
    [
        ({"title": "other", "sampling_seed": 3, "target": 0.5}, True),
        ({"terms.pde.points": 9, "terms.pde.sampling": "grid", "terms.pde.batch": 2}, True),
        ({"terms.ends.weight": "w", "define.w": 10}, True),
        ({"network.width": 3, "training.optimizer": "adam"}, True),
        ({"exact.u": "a*x*(1 - x)", "define.a": "k/2"}, True),
        ({"ansatz.u": "x*(1 - x)*net"}, True),
        ({"terms": {"ends": ENDS | {"equation": "u=0"}, "pde": PDE}, "define.k": 2.0}, True),
        ({"define.k": 3}, False),
        ({"define.k": 3, "terms.ends.weight": "k"}, False),
        ({"domain.x": [0, 2]}, False),
        ({"terms.ends.equation": "u = 1"}, False),
        ({"terms.seen": {"equation": "u = m", "points": {"x": [0.5], "m": [1]}}}, False),
    ],
)
def test_ways_of_solving_leave_the_problem_the_same(overrides, is_same):
    assert numbers(POISSON, {}, overrides) == [0, 0 if is_same else 1]


def test_data_and_an_exact_solution_that_a_term_reads_are_part_of_the_problem():
    seen = [{"terms.seen": {"equation": "u = m", "points": {"x": [0.5], "m": [m]}}} for m in (1, 2)]
    assert numbers(POISSON, *seen, seen[0]) == [0, 1, 0]
    made = POISSON | {"terms": {"pde": {"equation": "u_xx = exact(u_xx)"}, "ends": ENDS}}
    solutions = [{"exact.u": "sin(a*pi*x)", "define.a": a} for a in (1, 2)]
    assert numbers(made, *solutions) == [0, 1]


def test_an_ansatz_that_may_hold_the_conditions_is_part_of_the_problem():
    bare = POISSON | {"terms": {"pde": PDE}}
    held = [{"ansatz.u": u} for u in ("x*(1 - x)*net", "sin(pi*x)*net", "1 + x*(1 - x)*net")]
    assert numbers(bare, {}, *held) == [0, 1, 2, 3]
    solved = [one | {"exact.u": f"{c} + x*(1 - x)"} for one, c in zip(held, "001", strict=True)]
    assert numbers(bare, *solved) == [0, 0, 1]


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [
        ([[1, 2, 3], [2.5, 4, 5], [4.5, 6, 7], [6.5, 8, 9]], [1, 1, 3, 3]),  # no chain
        ([[1, 1, 1000], [2, 2, 3], [50, 60, 70]], [1, 1, 3]),  # one stuck seed does not tie all
        ([[2], [1], [1 + 1e-9]], [3, 1, 1]),
        ([[1, 1, 1, 1, 1, 9], [0.1, 2, 2, 2, 2, 2]], [1, 2]),  # more seeds outvote an outlier
    ],
)
def test_ties(seeds, expected):
    assert places([Score.over(one) for one in seeds], 1e-6) == expected


def test_work_pays_for_the_stages_in_their_order():
    seeds = Seeds([{"stage_costs": [[10, 3], [0, 7], [5, 100]]}], {})
    assert [seeds.steps_within(work) for work in (2, 29, 30, 330, 530, 999)] == [
        0,
        9,
        10,
        13,
        15,
        15,
    ]


def test_names_have_only_what_tells_variants_and_problems_apart():
    tables = [{"width": 16, "architecture": "siren", "depth": 2}, {"width": 32, "depth": 2}]
    problems = [[{"define.k": k, "network": table} for table in tables] for k in (1, 2)]
    assert names.variant_names(problems[0]) == ["siren, width=16", "width=32"]
    assert names.problem_names(problems) == ["k=1", "k=2"]
    files = [{"study": "runs/a.toml"}, {"study": "runs/b.toml"}]
    for titles, expected in [(["KAN", None], ["KAN", "b"]), (["Heat", "Heat"], ["a", "b"])]:
        assert names.variant_names(names.with_short_studies(files, titles)) == expected


@pytest.fixture(scope="module")
def two_problems():
    return pinntk.compare(FIT, {"define.k": [3, 9], "network.width": [8, 64, 0]})


def test_each_problem_is_ranked_and_drawn_as_if_it_were_alone(two_problems):
    table = two_problems
    assert list(table["problem"].fillna("")) == ["k=3", "k=3", "k=9", "k=9", "", ""]
    assert list(table["ranking"][[0, 2]]) == [1, 1]
    alone = pinntk.compare(FIT, {"network.width": [8, 64]}, overrides={"define.k": 9})
    columns = ["network.width", "ranking", "score", "score_low", "score_at_equal_work"]
    np.testing.assert_allclose(table[columns][2:4], alone[columns])
    assert table.summary["problems"][1]["ranking"] == table.summary["ranking"][2:]
    figures = table.figures()
    assert [figures[name].get_suptitle() for name in ("spectra", "spectra_2")] == ["k=3", "k=9"]


def test_weights_and_notes_belong_to_one_problem():
    studies = [
        FIT | {"define": {"k": k}, "terms": {"fit": FIT["terms"]["fit"] | {"weight": weight}}}
        for k, weight in [(3, 1), (3, 100), (9, 7)]
    ]
    summary = pinntk.compare(studies, seeds=1).summary
    weights = [problem["held_out_weights"]["fit"] for problem in summary["problems"]]
    assert weights == pytest.approx([10, 7]) and summary["held_out_weights"] == {"fit": None}
    assert summary["notes"][0].startswith("For problem 1: The variants' weights differ")


def test_a_closed_form_says_that_it_flatters_small_batches():
    table = pinntk.compare(FIT, {"training.batch": [2, 7]}, seeds=1)
    assert list(table["ranking"]) == [1, 1]
    assert list(table.sort_values("training.batch")["ranking_at_equal_work"]) == [1, 2]
    assert "flatters small ones" in table.summary["notes"][0]


def test_equal_work_is_a_training_of_fewer_steps(two_problems):
    narrow, wide = (row for _, row in two_problems[:2].sort_values("network.width").iterrows())
    assert (narrow["parameter_count"], wide["parameter_count"]) == (3 * 8 + 1, 3 * 64 + 1)
    assert (narrow["steps_at_equal_work"], narrow["score_at_equal_work"]) == (60, narrow["score"])
    steps = int(60 * narrow["step_cost"] / wide["step_cost"])
    assert wide["steps_at_equal_work"] == steps < 20
    shorter = pinntk.compare(FIT, {"network.width": [8, 64]}, overrides={"training.steps": steps})
    expected = shorter.set_index("network.width")["score"][64]
    assert wide["score_at_equal_work"] == pytest.approx(expected, rel=0.01)


def test_the_columns_of_a_spectrum_are_those_of_the_explicit_matrix(two_problems):
    row = two_problems[:2].set_index("network.width").loc[8]
    matrices = [pinntk.kernel_matrix(FIT, finite=True, seed=seed) for seed in range(3)]
    values = np.linalg.eigvalsh(matrices)
    assert row["eigenvalues_of"] == "finite" and not row["condition_number_is_lower_bound"]
    ranks = np.exp(scipy.stats.entropy(values, axis=1))
    assert row["effective_rank"] == pytest.approx(np.median(ranks))
    assert row["condition_number"] == pytest.approx(np.median(np.linalg.cond(matrices)), rel=0.01)


def test_a_limit_has_the_scatter_of_its_real_networks_and_ties_within_it():
    table = pinntk.compare(FIT, {"network.w_std": [1.5, 1.51]})
    assert set(table["ranked_by"]) == {"infinite"} and list(table["ranking"]) == [1, 1]
    relative = table["finite_high"] / table["finite_held_out_loss"]
    np.testing.assert_allclose(table["score_high"] / table["score"], relative)
    assert list(pinntk.compare(FIT, {"network.w_std": [1.5, 1.51]}, seeds=1)["ranking"]) == [1, 2]

    best = table.summary["variants"][0]
    vectors = np.linalg.eigh(pinntk.kernel_matrix(FIT, overrides=best["values"]))[1]
    target = np.sin(
        3 * np.asarray(Experiment(pinntk.load_study(FIT)).problem.terms[0].points)[:, 0]
    )
    slower = np.cumsum((target @ vectors) ** 2)[::-1][1:] / (target @ target)
    found = best["kernels"]["infinite"]["loss_in_slower_modes"]
    np.testing.assert_allclose(found[:4], slower[:4], rtol=1e-6)


def test_an_ansatz_is_judged_against_the_same_zero_function():
    plain = FIT | {"title": "plain"}
    lifted = FIT | {"title": "lifted", "ansatz": {"u": "0.9*sin(k*x) + net"}}
    scores = pinntk.compare([plain, lifted], seeds=1).set_index("study")["score"]
    assert scores["lifted"] == pytest.approx(0.1**2 * scores["plain"])


@pytest.mark.parametrize("has_exact", [True, False])
def test_a_variant_that_is_cut_short_of_its_pilot_is_measured(has_exact):
    training = {"optimizer": "adam", "learning_rate": 0.01, "steps": 1000, "decay": 0.5}
    study = FIT | {"training": training, "exact": FIT["exact"] if has_exact else {}}
    study["terms"] = {"fit": FIT["terms"]["fit"] | {"points": 32}}
    table = pinntk.compare(study, {"training.steps": [1000, 60]}, seeds=1)
    row = table.set_index("training.steps").loc[1000]
    assert row["steps_at_equal_work"] == 60 and "partway" in " ".join(table.summary["notes"])
    assert list(table.summary["variants"][0]["spectra"]) == ["finite"]

    experiment = Experiment(pinntk.load_study(study))
    network = Snapshot.after(experiment, train(experiment, [0, 60])).network

    def error(points):
        exact = np.sin(3 * points[:, 0])
        found = network.values(network.model, points)[0]
        return np.linalg.norm(found - exact) / np.linalg.norm(exact)

    held_out = np.asarray(experiment.held_out_terms[0].points)
    expected = np.sqrt(error(experiment.test_points) * error(held_out))
    assert row["score_at_equal_work"] == pytest.approx(expected, rel=0.02)


def test_whole_tables_are_varied_on_the_command_line(tmp_path):
    tables = 'network={depth=1,width=8,activation="erf"},{architecture="siren",depth=1,width=4}'
    options = "--vary", tables, "--seeds=1", "--set", "terms.pde.points=7", "--out", str(tmp_path)
    shown = CliRunner().invoke(app, ["compare", "schroedinger", *options]).stdout
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    short = {"width=8, erf", "siren, width=4"}
    assert {variant["name"] for variant in summary["variants"]} == short
    assert all(name in shown for name in short) and "{" not in shown
    assert "At equal work" in shown and "One seed shows no scatter" in shown


def test_a_stored_run_without_the_costs_is_not_reused(tmp_path, monkeypatch):
    monkeypatch.setattr("pinntk.report.html.table_figures", lambda summary: {})
    first = pinntk.compare(FIT, seeds=1, out=tmp_path)
    path = tmp_path / "runs" / first["run"][0] / "summary.json"
    stored = json.loads(path.read_text("utf-8"))
    del stored["forecast"]["stage_costs"]
    path.write_text(json.dumps(stored), "utf-8")
    again = pinntk.compare(FIT, seeds=1, out=tmp_path)
    assert again.summary["runs"]["reused"] == 0 and again["step_cost"][0] == first["step_cost"][0]
