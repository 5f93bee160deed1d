"""What is stored of a study holds the columns that it uses, and nothing else of its files."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
import scipy.io

from pinntk import InputError, Term, load_study
from pinntk.errors import cause_of
from pinntk.operators.expressions import CONSTANTS
from pinntk.problem import usage
from pinntk.results.record import plain
from pinntk.study.experiment import Experiment
from pinntk.study.write import Draft

FRAME = pd.DataFrame(
    {
        "x": [0.0, 1, 1, 0],
        "y": [0.0, 0, 1, 1],
        "q": [1.0, 2, 4, 3],
        "other": [5.0, 6, 7, 8],
        "badge": [90210.0, 90211, 90212, 90213],
    }
)
NAMED = FRAME.assign(nurse="Kim Doe")
SECRETS = ("badge", "9021", "nurse", "Kim", "Ward", "other")
WRITERS = {
    "a.csv": lambda p: p.write_text("Ward 9\n# Kim Doe\n" + NAMED.to_csv(index=False)),
    "commas.csv": lambda p: (NAMED.assign(other=0.5)).to_csv(p, sep=";", decimal=","),
    "a.xlsx": NAMED.to_excel,
    "a.npy": lambda p: np.save(p, FRAME.to_records(index=False)),
    "a.npz": lambda p: np.savez(p, **FRAME),
    "a.mat": lambda p: scipy.io.savemat(p, {"run": FRAME.to_dict("list")}),
    "comsol.txt": lambda p: p.write_text(
        "% Model: Ward.mph\n% Version: COMSOL 6\n% x  y  q (K)  badge (1)\n"
        "0 0 1 NaN\n1 0 2 90211\n1 1 4 90212\n0 1 3 90213\n"
    ),
}


def stated(given, equation="u = q*k"):
    return {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "shapes": {"plate": {"polygon": given}},
        "region": "plate",
        "define": {"k": {"table": given, "column": "q", "interpolation": "linear"}},
        "exact": {"u": {"table": given, "column": "q"}},
        "terms": {"seen": {"equation": equation, "points": given}},
    }


def stored(study):
    return json.dumps(plain(study.model_dump()))


def right_side(study):
    return np.asarray(Experiment(study).problem.terms[0].linearise()[1]).tolist()


def leaked(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.mark.parametrize("name", [*WRITERS, "frame"])
def test_a_dump_has_only_the_used_columns_and_loads_again(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    if name in WRITERS:
        WRITERS[name](tmp_path / name)
    study = load_study(stated(name if name in WRITERS else NAMED))
    (tmp_path / name).unlink(missing_ok=True)
    assert leaked(stored(study)) == []
    again = load_study(json.loads(stored(study)))
    assert again == study
    assert right_side(again) == pytest.approx([1, 4, 16, 9])


@pytest.mark.parametrize(
    ("term", "used"),
    [
        ({"equation": "u_x = sin(e*a) + g_x"}, "a"),
        ({"equation": "u = h"}, "b"),
        ({"equation": ["u = data(u)", "u_x = data(u_x)*u_obs"]}, "u u_x u_obs"),
        ({"equation": "dn(u) = A"}, "a nx"),
        ({"equation": "dn(u) = 0", "normals": ["b"]}, "b"),
        ({"equation": lambda u, x: u(x), "rhs": "2*b"}, "b nx"),
    ],
)
def test_which_names_are_columns(term, used):
    headers = ["x", "a", "b", "u", "u_x", "u_obs", "nx", "sin", "E", "G", "normal"]
    points = {header: [0.5] for header in headers}
    definitions = {"g": "x^2", "h": "g*b", "idle": "u_obs"}
    terms = {"seen": Term(**term, points=points)}
    study = load_study({"domain": {"x": [0, 1]}, "define": definitions, "terms": terms})
    assert list(study.model_dump()["terms"]["seen"]["points"]["columns"]) == ["x", *used.split()]
    assert set(usage.CONSTANTS) == set(CONSTANTS)


def test_an_override_can_name_another_column(tmp_path):
    WRITERS["a.csv"](path := tmp_path / "a.csv")
    change = {"terms.seen.equation": "u = other"}
    dump = json.loads(stored(load_study(stated(path))))
    for source in (load_study(stated(NAMED)), load_study(stated(path)), dump):
        assert right_side(load_study(source, change)) == [5, 6, 7, 8]
    NAMED.assign(q=0.0).to_csv(path)  # which is no longer the file that was stored
    with pytest.raises(InputError, match="unknown name 'other'"):
        right_side(load_study(dump, change))


def test_a_written_study_has_only_the_used_columns(tmp_path):
    (tmp_path / "a.toml").write_text(
        "domain = {x = [0, 1], y = [0, 1]}\n[terms.seen]\nequation = 'u = other'\n"
        "points = {x = [0], y = [1], q = [3], other = [8], badge = [90213]}\n"
    )
    for source in (tmp_path / "a.toml", stated(NAMED, "u = other")):
        text = Draft(source).text([{"terms.seen.equation": "u = q"}], tmp_path)
        assert leaked(text) == []
        assert right_side(load_study(tomllib.loads(text)))[-1] == 3


@pytest.mark.parametrize(
    ("text", "equation"),
    [
        ("Ward 9, Kim's\n1,2\n", "u = q"),
        ("x,q,badge\n0,1,2\n", "u = q"),
        ("x,y,badge\n0,1,2\n", "u = q"),
        ("x,y,badge\n0,1,2\n", "u = h"),
    ],
)
def test_a_stored_failure_quotes_nothing_from_the_file(tmp_path, text, equation):
    (tmp_path / "a.csv").write_text(text)
    terms = {"seen": {"equation": equation, "points": tmp_path / "a.csv"}}
    study = {"domain": {"x": [0, 1], "y": [0, 1]}, "terms": terms}
    with pytest.raises(InputError) as failure:
        right_side(load_study(study | {"define": {"h": "q"}} if "h" in equation else study))
    assert leaked(str(failure.value))
    assert leaked(cause_of(failure.value)) == []
