"""Study files that are past a limit, or that have a slip in them."""

import pytest

from pinntk import InputError, load_study
from pinntk.study.experiment import Experiment

STUDY = '[domain]\nx = [0, 1]\n\n[terms.pde]\nequation = "u_xx = 1"\npoints = 4\n'
CUBE = {"domain": dict.fromkeys("xyz", (0, 1))}
WIDE = {"domain": {f"x{n}_": (0, 1) for n in range(200)}}


def chain(step, lines=200):
    return {"define": {"a0": "x"} | {f"a{n + 1}": step.replace("A", f"a{n}") for n in range(lines)}}


def terms(count, **term):
    return {"terms": {f"t{n}": {"equation": "u = 0"} | term for n in range(count)}}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (chain("A^A"), "define.a15: .* 50,000 parts"),
        (chain("A*A"), "define.a10: the exponent 1024"),
        (chain("sin(A)"), "nested more than 150 deep"),
        (chain("1", 2000), "define: 2,001 entries"),
        (chain("x" + " " * 2000), "200,000 characters"),
        (CUBE | terms(1, points=dict.fromkeys("xyz", 1000)), "1,000,000,000 points"),
        (CUBE | terms(1, points=dict.fromkeys("xyz", 1000), on="boundary"), "6,000,000 points"),
        (terms(500, points=2_000_000), "t2.points: 6,000,000 points, with those"),
        (terms(501), "501 entries"),
        (terms(1, equation=["u = 0"] * 501), "500 equations"),
        (WIDE | terms(1, equation="laplace(u) = 0", points=10**6), "400,000,000 coordinates"),
        (terms(1, equation="diff(u_xxxx, x, 5) = 0"), "above order 8"),
        (terms(1, weight=10**400), "too large"),
        ({"network": {"fourier_scales": [1, 2], "fourier_features": 10**6}}, "over all scales"),
    ],
)
def test_a_study_past_a_limit_is_refused_before_any_work(overrides, message):
    with pytest.raises(InputError, match=message):
        _ = Experiment(load_study("poisson", {"exact": {}} | overrides)).problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("domain", "Domian"), "did you mean 'domain'"),
        (STUDY.replace("equation", "equations"), "terms.pde.equations: .* mean 'equation'"),
        (STUDY + "[training]\nlr = 0.1", "did you mean 'learning_rate'"),
        (STUDY + "[network]\nlearning_rate = 0.1", r"belongs in \[training\]"),
        (STUDY + '[network]\nactivation = "Tanh"', "did you mean 'tanh'"),
        (STUDY + '[kernel]\nname = "sum"\nparts = [{nuu = 1.5}, {}]', "did you mean 'nu'"),
        (STUDY + 'fields = ["u"]', "above the first"),
        (STUDY.replace("1]", '1]\nfields = ["u"]'), "above the first"),
        (STUDY + '[define.k]\nfile = "k.csv"', "did you mean 'table'"),
        (STUDY.replace("1]", "2*pi]"), "line 2.*need quotes"),
        (STUDY.replace('"u_xx = 1"', "“u_xx = 1”"), "plain quotes"),
        (STUDY + "weight = 0,5", "with a point"),
        (STUDY + "weight = .5", "both sides"),
        (STUDY + "[define]\nκ = 1", "not ASCII"),
        (STUDY + "points = 5", "given twice"),
        (STUDY + 'on = "C:\\data"', "escape"),
        (STUDY + "weight = " + "9" * 5000, "too many digits"),
        ("a" + ".a" * 5000 + " = 1", "nested too deeply"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_slip_in_a_file_is_told_what_to_write(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "study.toml")


def test_an_override_of_a_misspelt_term_is_refused():
    with pytest.raises(InputError, match="no term 'pdee'; did you mean 'pde'"):
        load_study("poisson", {"terms.pdee.points": 4})
