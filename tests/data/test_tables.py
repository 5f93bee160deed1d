import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pinntk
from pinntk import InputError, Study, Term, load_study
from pinntk.data.table import DataTable
from pinntk.problem.draws import Draws
from pinntk.results.record import plain
from pinntk.study.experiment import Experiment
from pinntk.util import limits

CLEAN = "x,t,measured\n0.25,0.5,1.5\n0.75,1,-0.002\n1,0,1234.5\n"
POINTS, MEASURED = [[0.25, 0.5], [0.75, 1], [1, 0]], [1.5, -0.002, 1234.5]
STUDY = """
[domain]
x = [0, 1]
t = [0, 1]

[terms.data]
equation = "u = measured"
points = "obs.csv"
"""


@pytest.fixture
def load(tmp_path):
    def load(text=CLEAN, **overrides):
        (tmp_path / "obs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        (tmp_path / "study.toml").write_text(STUDY)
        dotted = {key.replace("__", "."): value for key, value in overrides.items()}
        return load_study(tmp_path / "study.toml", dotted)

    return load


def rows(study):
    """The points and right sides of a study's last term, which is linear."""
    term = Experiment(study).problem.terms[-1]
    return np.asarray(term.points).tolist(), (-np.asarray(term.pointwise.data[1])[:, 0]).tolist()


def again(study):
    return load_study(json.loads(json.dumps(plain(study.model_dump()))))


SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x,t,measured\n"0,25","0,5","1,5"\n"0,75",1,"-0,002"\n1,0,"1234,5"',
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "padded": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper(),
    "units": CLEAN.replace("x,t,measured", "x (m),t [s],Measured (K)"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Run 3, along x\nsensor,12\n\n" + CLEAN,
    "savetxt": "# x in metres\n# " + CLEAN.replace(",", " ") + "# the end\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "typeset": CLEAN.replace("-0.002", "−2.0D-3"),
    "reordered, with an index and remarks": (
        ',measured,note,t,x\n0,1.5,"a, b",0.5,0.25\n1,-2e-3,,1,0.75\n2,1234.5,"c\nd",0,1\n'
    ),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(load, text):
    assert rows(load(text)) == (POINTS, MEASURED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-0.002", ""), "'measured': line 3 is empty"),
        (CLEAN.replace(",-0.002", ""), "'measured': line 3 is empty"),
        ("\n" + CLEAN.replace("0.75", " "), "'x': line 4 is empty"),
        (CLEAN.replace("1.5", "NaN"), "line 2 is empty"),
        (CLEAN.replace("0.75", "#N/A"), "line 3 has '#N/A'"),
        (CLEAN.replace("1.5", "inf"), "not a finite number"),
        (CLEAN.replace(",", " ").replace("0.5", ""), "line 2 has 2 cell.*empty"),
        (CLEAN.replace(".", ","), "line 2 has 6 cell.*decimal commas"),
        ("x;t;measured\n0;1;1,234\n", "line 2 has '1,234', whose comma is ambiguous"),
        ("x;t;measured\n0,5;1;1.234\n", "line 2 has '1.234'.*thousands"),
        ("x;t;measured\n0;1;1,5\n1;1;2.5\n", "line 2 has '1,5', with a decimal comma"),
        ("x,t,measured,measured\n0,1,2,3\n", "duplicate"),
        ("x,t,Measured,MEASURED\n0,1,2,3\n", "could mean the column 'Measured' or 'MEASURED'"),
        ("x,t,measured\nnear,late,high\n0,1,2\n", "line 2 has 'near'"),
        ("x,t,mesured\n0,1,2\n", "did you mean 'mesured'"),
        ("x,measured\n0,1\n", "no column 't'"),
        ("0,1,2\n", "no header names a coordinate"),
        ("0,1,2\n" + CLEAN, "line 1 has numbers above the header"),
        (CLEAN + CLEAN, "line 5 has 'x'"),
        ('x,t,measured\n0,1,"2\n', "not closed"),
        ("x,t,measured\n", "no rows"),
        ("", "empty"),
        ("x,t,measured\n2,0,1\n", r"obs.csv: point 1, \[2.0, 0.0\], is outside"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without its byte-order mark"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(load, text, message):
    with pytest.raises(InputError, match=f"terms.data.*{message}"):
        rows(load(text))


def test_options_settle_what_is_ambiguous(load):
    assert rows(load("x;t;measured\n0;1;1,234\n", terms__data__points__decimal=","))[1] == [1.234]
    names = {"terms__data__points__names": ["x", "t", "measured"]}
    for text in (CLEAN.partition("\n")[2], CLEAN.replace("x,t,", "Points:0,Points:1,")):
        assert rows(load(text, **names)) == (POINTS, MEASURED)


def test_an_exact_match_wins_and_keeps_its_column(load):
    equation = {"terms__data__equation": "u = T"}
    assert rows(load("T,X,t\n300,0.5,0.25\n", **equation)) == ([[0.5, 0.25]], [300])
    for text, lacking in [("x,T\n0.5,0.25\n", "t"), ("x,t\n0.5,0.25\n", "T")]:
        with pytest.raises(InputError, match=f"no column '{lacking}'"):
            rows(load(text, **equation))


def test_the_column_of_a_field_is_no_coordinate(load):
    heat = {"fields": "T", "terms__data__equation": "T = 0"}
    with pytest.raises(InputError, match="no column 't'; it has 'x', 'T'"):
        rows(load("x,T\n0.5,0.25\n", **heat))
    assert rows(load("x,T\n0.5,0.25\n", terms__data__on="t = 0", **heat))[0] == [[0.5, 0]]
    assert rows(load("X,T\n0.5,0.25\n", **heat))[0] == [[0.5, 0.25]]


def test_columns_beside_the_studys_own_names(load):
    text = "x,t,u,u_obs,k,u_x\n0.5,0,2,3,5,7\n"
    assert rows(load(text, terms__data__equation="u = data(u)*u_obs*data(u_x)"))[1] == [42]
    assert rows(load(text, define__g="2*u_obs", terms__data__equation="u_x = g"))[1] == [6]
    for overrides, message in [
        ({"terms__data__equation": "u = u"}, r"data\(u\)"),
        ({"terms__data__equation": "u = k", "define__k": 1}, "'k' is ambiguous"),
        ({"terms__data__equation": "diff(k*u, x) = 0"}, "cannot be differentiated"),
        ({"terms__data__equation": "u = k_x"}, "cannot be differentiated"),
        (
            {"terms__data__equation": "u = 0", "terms__b": {"equation": "u = k", "points": 1}},
            "only",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            rows(load(text, **overrides))


def test_a_face_gives_its_coordinate_and_its_normal_and_takes_rounded_points(load):
    assert rows(load("x,measured\n0.5,3\n", terms__data__on="t = 1")) == ([[0.5, 1]], [3])
    flux = {"terms__data__on": "boundary", "terms__data__equation": "dn(u) = measured"}
    study = load("x,t,measured\n0,1,3\n3.14159,1,4\n3.1416,0,5", domain__x=[0, "pi"], **flux)
    term = Experiment(study).problem.terms[0]
    np.testing.assert_allclose(
        term.residuals(lambda p: p[:1] ** 2 + p[0], {}), [-4, 2 * np.pi - 3, 2 * np.pi - 4]
    )


def test_columns_with_an_ansatz_and_unknowns_survive_redrawing(load):
    study = load(terms__data__equation="k*u = measured", unknowns__k=2, ansatz__u="t + x*net")
    problem = Experiment(study).problem
    x, t = np.transpose(POINTS)
    for (term,) in (
        problem.terms,
        [Draws(problem).term(*problem.stated, 1)],
        problem.held_out.terms,
    ):
        found = term.residuals(lambda p: jnp.ones(1), problem.unknowns)
        np.testing.assert_allclose(found, 2 * (t + x) - MEASURED)


@pytest.mark.parametrize("power", [1, 2])
def test_a_function_takes_its_right_side_from_a_column(power):
    frame = pd.DataFrame({"measured": [3.0, 5.0], "x": [0.5, 1.0]})
    data = Term(equation=lambda u, x: u(x) ** power, rhs="2*measured", points=frame)
    term = Experiment(Study(domain={"x": (0, 1)}, terms={"data": data})).problem.terms[0]
    np.testing.assert_allclose(term.residuals(lambda x: x, {}), [0.5**power - 6, -9])


def test_arrays_and_frames(load, tmp_path):
    frame = pd.DataFrame(POINTS, columns=["x", "t"]).assign(measured=MEASURED)
    np.save(tmp_path / "records.npy", frame.iloc[:, ::-1].to_records(index=False))
    np.save(tmp_path / "plain.npy", frame.to_numpy())
    np.save(tmp_path / "points.npy", POINTS)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    named = {"file": "plain.npy", "names": list(frame)}
    for points in (frame, frame.set_index("t"), frame.to_dict("list"), "records.npy", named):
        assert rows(again(load(terms__data__points=points))) == (POINTS, MEASURED)
    assert rows(load(terms__data={"equation": "u = 0", "points": "points.npy"}))[0] == POINTS
    for points, message in [
        ("plain.npy", r"shape is \(3, 3\).*names ="),
        ("objects.npy", "not an array of numbers"),
        ("plian.npy", "no such file.*did you mean 'plain.npy'"),
        ({"fiel": "plain.npy"}, "did you mean 'file'"),
        (frame.assign(measured=[1, None, 2]), "row 2 is empty"),
        (frame.assign(measured=1j), "not real numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            rows(load(terms__data__points=points))


def test_a_study_keeps_its_data_and_its_folder(load, tmp_path, monkeypatch):
    table = {"table": "obs.csv", "interpolation": "linear"}
    study = load(define__k=table, exact__u=table)
    (tmp_path / "obs.csv").unlink()
    assert again(study) == study
    assert rows(load_study(study, {"network.width": 3})) == (POINTS, MEASURED)

    (tmp_path / "other.csv").write_text("x,t,measured\n0,0,7")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for key in ("terms.data.points", "terms.data.points.file"):
        assert rows(load_study(study, {key: "other.csv"}))[1] == [7]
    (tmp_path / "work/other.csv").write_text("x,t,measured\n0,0,8")
    with pytest.raises(InputError, match="give its whole path"):
        load_study(study, {"terms.data.points": "other.csv"})
    (tmp_path / "other.csv").unlink()
    assert rows(load_study(study, {"terms.data.points": "other.csv"}))[1] == [8]


KERNELS = [
    {},
    {"kernel": {"name": "matern", "mean": {"u": "x"}}},
    {"kernel": {}, "network": {}},
    {"kernel": {"name": "sum", "parts": [{"name": "periodic"}, {"lengthscale": 2}]}},
]


@pytest.mark.parametrize(
    ("name", "overrides"), [(n, {}) for n in pinntk.examples()] + [("poisson", k) for k in KERNELS]
)
def test_every_dump_loads_as_the_same_study(name, overrides):
    table = load_study(name).model_dump(exclude={"network"} if overrides else ())
    study = load_study(table if overrides else name, overrides)
    assert again(study).model_dump() == study.model_dump()
    assert Experiment(again(study)).has_network == Experiment(study).has_network
    assert Experiment(load_study(study.model_dump(), {"network.width": 256})).has_network


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("DATA_BYTES", "at most 2 bytes"),
        ("LINE_LENGTH", "longer than 2"),
        ("POINTS", "3 rows"),
        ("COLUMNS", "3 columns"),
        ("CELLS", "9 cells"),
    ],
)
def test_a_file_past_a_limit_is_refused(load, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=message):
        load()


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("x;t;measured;probes\n0;1;1,250;1,2\n1;1;2,500;3\n", "line 2 has '1,250'.*ambiguous"),
        ('x,t,measured,probes\n0,1,"1,250","1,2"\n', "line 2 has '1,250'.*ambiguous"),
        (";x;t;measured\n0,5;0;1;1,250\n", "line 2 has '1,250'.*ambiguous"),
        ("x;t;measured;probes\n0;1;1,5;1,2\n1;1;2.5;3\n", "line 2 has '1,5', with a decimal"),
        ("x;t;measured;probes\n0;1;1.250;1,2\n1;1;2.500;3\n", [1.25, 2.5]),
        ("x;t;measured;probes\n0,5;1;1,250;1.2\n1;1;2,500;3\n", [1.25, 2.5]),
    ],
)
def test_only_a_column_in_use_settles_the_decimal_mark(load, tmp_path, text, outcome):
    study = load(text)
    (tmp_path / "obs.csv").unlink()
    assert again(study) == study
    for each in (study, again(study)):
        if isinstance(outcome, list):
            assert rows(each)[1] == outcome
        else:
            with pytest.raises(InputError, match=outcome):
                rows(each)


def test_a_column_settles_the_decimal_mark_once_a_formula_names_it(load):
    study = load("x;t;measured;probes\n0;1;1,250;1,5\n")
    assert rows(load_study(study, {"terms.data.equation": "u = measured + probes"}))[1] == [2.75]
    assert list(load().model_dump()["terms"]["data"]["points"]) == [
        "file",
        "names",
        "decimal",
        "columns",
    ]


def test_an_unused_header_has_no_say_on_letter_case(load):
    heat = {"fields": "T", "terms__data__equation": "T = 0"}
    assert rows(load("X,T,note\n0.5,0.25,a\n", **heat))[0] == [[0.5, 0.25]]
    table = {"table": "obs.csv", "interpolation": "linear"}
    with pytest.raises(InputError, match="say which holds the values"):
        rows(load("X,T,value\n0,0,1\n1,1,2\n", define__k=table, **heat))


GAPPY = np.ma.masked_equal([0.25, 0.5, 1], 0.5)
RECORDS = np.ma.zeros(3, [("x", float), ("t", float), ("measured", float)])
RECORDS["measured"][1] = np.ma.masked
PAIRS = np.ma.column_stack([GAPPY, [0, 0, 0]])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({"x": [0, 0, 1], "t": [0, 1, 1], "measured": GAPPY}, "'measured': row 2 is masked"),
        ({"x": list(GAPPY), "t": [0, 1, 1], "measured": [1, 2, 3]}, "'x': row 2 is masked"),
        (RECORDS, "'measured': row 2 is masked"),
        (PAIRS, "point 2 is masked"),
        (list(PAIRS), "point 2 is masked"),
        ([(x, 0) for x in GAPPY], "point 2 is masked"),
    ],
)
def test_a_masked_entry_is_no_number(load, points, message):
    with pytest.raises(InputError, match=f"terms.data.points.*{message}"):
        rows(again(load(terms__data__points=points)))


def test_masks_on_unused_columns_and_empty_masks_do_no_harm(load):
    x, t = np.ma.masked_invalid(POINTS).T
    columns = {"x": x, "t": t, "measured": np.ma.array(MEASURED), "spare": GAPPY}
    assert rows(again(load(terms__data__points=columns))) == (POINTS, MEASURED)


def test_functions_on_arrays_refuse_masked_entries():
    with pytest.raises(InputError, match="point 2 is masked"):
        pinntk.functionals(lambda u, x: u(x), GAPPY)
    process = pinntk.GaussianProcess(pinntk.SquaredExponential())
    with pytest.raises(InputError, match="values: entry 2 is masked"):
        process.condition(pinntk.functionals(lambda u, x: u(x), GAPPY.data), GAPPY)


def named(folder, text, names):
    (folder / "named.csv").write_text(text)
    table = DataTable(file="named.csv", names=names.split()).read(folder, ["x"])
    return [column.tolist() for column in table.take(["x"], ["m"], ["u"]).values()]


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("above", ["", "a,b,c\n", "Run 3\nsensor,12\nid,x,m\n-,m,K\n"])
def test_rows_that_start_with_text_are_rows(tmp_path, above, separator):
    text = (above + "A1,1,10\nA2,2,20\n3,3,30\n4,4,40\n").replace(",", separator)
    assert named(tmp_path, text, "id x m") == [[1, 2, 3, 4], [10, 20, 30, 40]]


@pytest.mark.parametrize(
    ("text", "names", "outcome"),
    [
        (",1,10\nB,2,20\n", "id x m", [[1, 2], [10, 20]]),
        ("A,1,10\nB,2,20,late\n", "id x m note", [[1, 2], [10, 20]]),
        ("0,5;1,2\n1,5;3\n", "x spare", [[0.5, 1.5]]),
        ("1,5;a;b,2\n", "x one two", [[1.5]]),
        ("x,300\n1,10\n", "x m", [[1], [10]]),
        ("a,b\n0,1\n2,3\n", "x m", [[0, 2], [1, 3]]),
        ("# x m\n0 1\n2 3\n", "x m", [[0, 2], [1, 3]]),
        ("0.0,1\n2,3\n", "x m", [[0, 2], [1, 3]]),
        ("# 0,1\n2,3\n", "x m", [[2], [3]]),
        ("1,2\n1.5,2.5\n", "x m", [[1, 1.5], [2, 2.5]]),
        ("?,10\n2,20\n", "x m", r"line 1 has '\?'"),
        ("NA,NA\n2,20\n", "x m", "line 1 has 'NA'"),
        ("A,1.5 m,2 K\nB,2,20\n", "id x m", "line 1 has '1.5 m'"),
        ("A,1\nB,2,20\n", "id x m", "line 1 is empty"),
        ("1;1,250;1,2\n2;2,500;3\n", "x m probes", "line 1 has '1,250'.*ambiguous"),
    ],
)
def test_with_names_no_row_is_lost_or_split_wrongly(tmp_path, text, names, outcome):
    if isinstance(outcome, list):
        assert named(tmp_path, text, names) == outcome
    else:
        with pytest.raises(InputError, match=outcome):
            named(tmp_path, text, names)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_the_column_numbers_of_pandas_are_no_point(tmp_path, separator):
    frame = pd.DataFrame([[0.5, 2.0, 3.0], [0.25, 4.0, 5.0]])
    for saved, index, names in [
        (frame, False, "x m k"),
        (frame, True, "x m k"),
        (frame, True, "i x m k"),
        (frame.rename_axis("run"), True, "i x m k"),
        (frame.assign(note="a"), False, "x m k note"),
        (frame[[2, 0]], False, "m x"),
        (frame[[0]], False, "x"),
        (frame[[0]].astype(int), True, "x"),
    ]:
        with pytest.raises(InputError, match=r"line 1.*could be a row.*header=False.*0\.0"):
            named(tmp_path, saved.to_csv(index=index, sep=separator), names)
