"""Tables that misname a coordinate or are in other units, and their honest neighbours."""

import itertools

import numpy as np
import pandas as pd
import pytest

from pinntk import InputError, load_study
from pinntk.problem.problem import Problem
from pinntk.problem.space import Space

RANDOM = np.random.default_rng(0)
SCATTERED = RANDOM.uniform(0, 1, (150, 2))
GRID = np.array(list(itertools.product(np.linspace(0, 1, 7), np.linspace(0, 1, 5))))
LINE = np.linspace(0, 1, 41)


def wave(x, second):
    return np.cos(2 * x + second) + second


def table(points, second="t", scale=(1, 1), values="u"):
    x, other = (points * scale).T
    return pd.DataFrame({"x": x, second: other, values: wave(*points.T)})


def problem(second="t", with_terms=True, **keys):
    terms = {"pde": {"equation": "u_x = 0", "points": 4}} | keys.pop("terms", {})
    s = load_study({"domain": {"x": [0, 1], second: [0, 1]}, "terms": terms} | keys)
    return Problem.of(s) if with_terms else Space.of(s)


@pytest.mark.parametrize("points", [SCATTERED, GRID], ids=["scattered", "grid"])
@pytest.mark.parametrize(
    ("coordinate", "header"),
    [("t", "Time (s)"), ("t", "epoch"), ("y", "y_mm"), ("y", "height"), ("y", "z")],
)
def test_a_misnamed_coordinate_is_refused_with_both_names(points, coordinate, header):
    frame = table(points, header).assign(serial=np.arange(len(points)))
    coefficient = {"table": frame, "column": "u", "interpolation": "linear"}
    for keys in ({"exact": {"u": frame}}, {"define": {"k": coefficient}}):
        with pytest.raises(InputError, match=f"coordinate '{coordinate}'") as refusal:
            problem(coordinate, **keys)
        assert repr(header) in str(refusal.value)


def test_the_advice_for_a_misnamed_coordinate_works(tmp_path):
    table(SCATTERED, "time").to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=r'rename = \{time = "t"\}.*coordinates = \["x"\]'):
        problem(exact={"u": str(path)})
    renamed = problem(exact={"u": {"table": {"file": path, "rename": {"time": "t"}}}})
    points = renamed.test_points()
    np.testing.assert_allclose(renamed.exact(points)[0], wave(*points.T))
    notes = problem(exact={"u": {"table": path, "coordinates": ["x"]}}).notes
    assert notes and not any("constant along" in note for note in notes)


def test_one_time_under_another_name_is_not_every_time(tmp_path):
    np.savez(tmp_path / "a.npz", x=LINE, time=0.5, u=LINE)
    for given in (tmp_path / "a.npz", pd.DataFrame({"x": LINE, "time": 0.5, "u": LINE})):
        with pytest.raises(InputError, match="coordinate 't', and its column 'time'"):
            problem(exact={"u": given})
        problem(define={"k": {"table": given, "column": "u", "interpolation": "linear"}})


@pytest.mark.parametrize("on", [None, "t = 0"])
def test_a_misnamed_coordinate_of_data_is_refused(on):
    seen = {"equation": "u = q", "points": table(SCATTERED, "time", values="q"), "on": on}
    with pytest.raises(InputError, match=r"'t'.*'time'"):
        problem(terms={"seen": seen})


def test_a_table_of_fewer_coordinates_keeps_working():
    noisy = 2 + LINE + RANDOM.normal(0, 0.5, len(LINE))
    others = {"porosity": LINE**2, "upper": noisy + 1, "draw": RANDOM.uniform(size=len(LINE))}
    frame = pd.DataFrame({"x": LINE, "u": noisy, "T_in": 1 - LINE, "u_t": LINE} | others)
    found = problem(exact={"u": {"table": frame, "interpolation": "linear"}})
    np.testing.assert_allclose(found.exact(np.column_stack([LINE, LINE[::-1]]))[0], noisy)


def test_the_notes_say_which_column_was_taken():
    (note, *_) = problem(exact={"u": table(GRID, values="head")}).notes
    assert "exact.u is taken from the column 'head'" in note
    assert not any("taken from" in note for note in problem(exact={"u": table(GRID)}).notes)


@pytest.mark.parametrize("points", [SCATTERED, GRID], ids=["scattered", "grid"])
@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e-2, 0.1, 10, 25.4, 1e3])
def test_other_units_are_refused_until_they_are_converted(points, factor):
    frame = table(points, "y", (factor, factor))
    uses = {
        "exact": lambda given: {"u": {"table": given}},
        "define": lambda given: {"k": {"table": given, "interpolation": "nearest"}},
        "terms": lambda given: {"seen": {"equation": "u = data(u)", "points": given}},
    }
    if factor == 0.1:  # measurements may well lie in a corner
        notes = problem("y", terms=uses.pop("terms")(frame)).notes
        assert any("terms.seen covers a small part" in note for note in notes)
    for key, use in uses.items():
        with pytest.raises(InputError, match=r"x from .* to .*domain's is from 0 to 1"):
            problem("y", **{key: use(frame)})
    converted = {"columns": frame, "scale": {"x": 1 / factor, "y": 1 / factor}}
    found = problem("y", exact=uses["exact"](converted))
    at = found.test_points()
    assert len(at) == len(points)
    np.testing.assert_allclose(found.exact(at)[0], wave(*at.T))


@pytest.mark.parametrize("scale", [(1, 1e3), (1, 60), (1, 1 / 60), (1, 3e-4), (4e-4, 1), (700, 1)])
def test_one_coordinate_in_other_units_is_refused(scale):
    with pytest.raises(InputError, match="other units"):
        problem(exact={"u": {"table": table(GRID, scale=scale), "interpolation": "linear"}})


@pytest.mark.parametrize(
    ("second", "scale"),
    [("t", (0.1, 1)), ("t", (1, 0.1)), ("t", (1, 0.01)), ("t", (2, 5)), ("y", (1, 0.004))],
)
def test_a_part_of_the_domain_or_more_is_no_other_unit(second, scale):
    found = problem(second, exact={"u": table(GRID, second, scale)})
    assert any("covers a part" in note for note in found.notes) == (min(scale) < 1)


@pytest.mark.parametrize("interpolation", [None, "linear"])
def test_a_reference_at_one_time_is_compared_at_that_time(tmp_path, interpolation):
    (tmp_path / "a.csv").write_text("t,0.0005\nx,u\n0,3\n0.5,4\n1,5\n")
    found = problem(exact={"u": {"table": tmp_path / "a.csv", "interpolation": interpolation}})
    assert found.test_points().tolist() == [[0, 0.0005], [0.5, 0.0005], [1, 0.0005]]


def test_points_without_data_may_crowd_into_a_layer_but_not_into_other_units():
    def at(scale):
        return {"fine": {"equation": "u_xx = 0", "points": table(GRID, "y", scale)}}

    assert problem("y", terms=at((1e-3, 1))).terms[-1].count == len(GRID)
    with pytest.raises(InputError, match="other units"):
        problem("y", terms=at((1e-3, 1e-3)))


def test_a_stored_model_is_evaluated_whatever_its_tables():
    for frame in (table(SCATTERED, "time"), table(GRID, scale=(1e-3, 1))):
        assert problem(with_terms=False, exact={"u": frame}).box.names == ("x", "t")


def line(header, end, rows=41):
    return pd.DataFrame({header: np.linspace(0, end, rows), "u": np.linspace(1, 2, rows) ** 2})


def along(header, side, **keys):
    terms = {"pde": {"equation": "u = 0", "points": 4}} | keys.pop("terms", {})
    return Problem.of(load_study({"domain": {header[0]: side}, "terms": terms} | keys))


@pytest.mark.parametrize(
    ("header", "end", "side", "remedy"),
    [
        ("x (ft)", 3.28084, [0, 1], "x = 0.3048"),
        ("x", 3.28084, [0, 1], "x = 0.3048"),
        ("x (m)", 1, [0, 3.2808], "x = 3.2808"),
        ("x (in)", 1, [0, 2.54], "x = 2.54"),
        ("t (d)", 1, [0, 24], "t = 24"),
        ("t (years)", 1, [0, 365], "t = 365"),
        ("t (min)", 8, [0, 600], "t = 60"),
        ("t (h)", 24, [0, 1], "t = 0.04166"),
        ("x", 0.5, [0, 100], "x = 100}"),
        ("x", 1, [100, 200], "your own scale"),
    ],
)
def test_a_reference_in_other_units_gets_the_factor_that_fits(header, end, side, remedy):
    with pytest.raises(InputError, match="other units") as refusal:
        along(header, side, exact={"u": line(header, end)})
    assert remedy in str(refusal.value)


def test_a_reference_that_lies_mostly_outside_is_noted():
    notes = along("x", [0, 1], exact={"u": line("x", 10)}).notes
    assert any("Most of exact.u lies outside" in note for note in notes)


@pytest.mark.parametrize(
    ("header", "end", "rows", "side"),
    [
        ("x", 0.04, 3, 1),
        ("x", 4, 5, 100),
        ("t", 3, 4, 160),
        ("t (d)", 5, 6, 160),
        ("t", 12, 13, 720),
    ],
)
def test_measurements_may_cover_a_small_part(header, end, rows, side):
    seen = {"equation": "u = data(u)", "points": line(header, end, rows)}
    assert along(header, [0, side], terms={"seen": seen}).terms[-1].count == rows


def test_measurements_are_refused_only_for_clear_signs_of_other_units():
    layer = {"equation": "u = data(u)", "points": table(SCATTERED, "y", (1, 0.01))}
    assert problem("y", terms={"seen": layer}).terms[-1].count == len(SCATTERED)
    minutes = {"equation": "u = data(u)", "points": line("t (min)", 12)}
    with pytest.raises(InputError, match="t = 60"):
        along("t", [0, 720], terms={"seen": minutes})


@pytest.mark.parametrize(("coordinate", "header"), [("t", "tau"), ("y", "z")])
@pytest.mark.parametrize("column", [LINE[::-1][:12], LINE[:12], 0.5])
def test_another_letter_for_a_coordinate_is_refused_in_any_table(coordinate, header, column):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 12), header: column, "u": 1.0})
    with pytest.raises(InputError, match=f"coordinate '{coordinate}', and its column '{header}'"):
        problem(coordinate, exact={"u": frame})
    notes = problem(coordinate, exact={"u": frame[["x", "u"]]}).notes
    assert any(f"constant along {coordinate}" in note for note in notes)
