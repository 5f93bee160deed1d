import pandas as pd
import pytest

from pinntk import InputError, load_study
from pinntk.data import units
from pinntk.problem.problem import Problem

ROWS = "0,1\n0.5,2\n1,4\n"
COMSOL = "% Version,COMSOL 6.1\n% x,{}\n" + ROWS
IN_KPA = {
    "header": ("x,u (kPa)\n" + ROWS, {}),
    "square brackets": ("x [m],u [kPa]\n" + ROWS, {}),
    "row of units": ("x,u\nm,kPa\n" + ROWS, {}),
    "row of bracketed units": ("x,u\n[m],[kPa]\n" + ROWS, {}),
    "after each number": ("x,u\n" + ROWS.replace("\n", " kPa\n"), {}),
    "renamed": ("x,p (kPa)\n" + ROWS, {"rename": {"p": "u"}}),
    "names": ("s,p (kPa)\n" + ROWS, {"names": ["x", "u"]}),
    "comsol": (COMSOL.format("u (kPa) @ Re=1"), {}),
    "comsol renamed": (COMSOL.format("p (kPa) @ Re=1"), {"rename": {"p": "u"}}),
}


def study(points, equation="u = data(u)", **tables):
    terms = {"seen": {"equation": equation, "points": points}}
    return load_study({"domain": {"x": [0, 1]}, "terms": terms} | tables)


def frame(header):
    return pd.DataFrame({"x": [0, 0.5, 1], header: [1.0, 2, 4]})


def unit_notes(stated):
    return [note for note in Problem.of(stated).notes if "No unit" in note]


@pytest.mark.parametrize("way", IN_KPA)
def test_the_unit_of_a_value_is_noted_wherever_the_file_states_it(way, tmp_path):
    text, keys = IN_KPA[way]
    (tmp_path / "a.csv").write_text(text)
    stated = study({"file": tmp_path / "a.csv"} | keys)
    (note,) = unit_notes(stated)
    assert note.endswith("a.csv in kPa.") and "terms.seen reads 'u'" in note
    assert unit_notes(load_study(stated.model_dump())) == [note]


def test_the_units_of_tables_in_memory_are_noted():
    function = {"table": frame("k (W/m)"), "interpolation": "linear"}
    points = {"x": [0, 0.5, 1], "u": ["1 mm", "2 mm", "4 mm"]}
    (note,) = unit_notes(study(points, define={"k": function}, exact={"u": frame("u (mm)")}))
    assert note.count("in mm") == 2 and "define.k reads 'k' of the table in W/m" in note


@pytest.mark.parametrize("head", ["x,u", "x (m),u", "x,u (measured)", "x,u(x)", "x,u\nm,-"])
def test_a_table_without_a_unit_of_a_value_gets_no_note(head, tmp_path):
    (tmp_path / "a.csv").write_text(f"{head}\n{ROWS}")
    assert not unit_notes(study(tmp_path / "a.csv"))


def test_one_field_in_two_units_is_refused_until_a_factor_converts_it():
    exact = {"u": frame("u (Pa)")}
    for equation in ("u = p", "p = u"):
        with pytest.raises(InputError, match=r"u is given in two units.* in Pa, and .* in kPa"):
            Problem.of(study(frame("p (kPa)"), equation, exact=exact))
    define = {"g": {"table": frame("g (bar)"), "interpolation": "linear"}}
    with pytest.raises(InputError, match=r"define\.g reads 'g' of the table in bar"):
        Problem.of(study(4, "u = g", define=define, exact=exact))
    for equation in ("u = 1000*p", "u_x = p"):
        assert unit_notes(study(frame("p (kPa)"), equation, exact=exact))


@pytest.mark.parametrize(
    ("one", "other", "differ"),
    [
        ("kPa", "Pa", True),
        ("K", "°C", True),
        ("mm/s", "m/s", True),
        ("degC", "°C", False),
        ("um", "µm", False),
        ("mol/l", "mol/L", False),
        ("m/s", "m s^-1", False),
        ("N/m^2", "Pa", False),
        ("metres", "m", False),
    ],
)
def test_only_units_that_clearly_differ_count_as_different(one, other, differ):
    assert units.differ(one, other) == differ
