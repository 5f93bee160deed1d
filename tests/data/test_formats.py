"""Each format, written here by its own library or by hand, against the function that it holds."""

import bz2
import gzip
import json
import lzma
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io

from pinntk import InputError, load_study
from pinntk.data.table import DataTable
from pinntk.results.record import plain
from pinntk.study.experiment import Experiment
from pinntk.util import limits

X, T = np.array([0, 0.25, 0.5, 1]), np.array([0, 0.1, 1])
GRID = X + 10 * T[:, None]  # by time, then place
ROWS = [(x, t, x + 10 * t) for x in X.tolist() for t in T.tolist()]
TEXT = "x,t,u\n" + "".join(f"{x},{t},{u}\n" for x, t, u in ROWS)
HEAD = "% Model:              rod.mph\n% Version:            COMSOL 6.0.0.318\n% Length unit: µm\n"


def comsol(path, separator="   ", suffix=""):
    headers = ["% X", *(f"u (m/s) @ t={t:g}{suffix}" for t in T)]
    rows = [headers, *([x, *column] for x, column in zip(X, GRID.T, strict=True))]
    path.write_text(HEAD + "\n".join(separator.join(map(str, row)) for row in rows), "utf-8")


def matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def workbook(path):
    book = openpyxl.Workbook()
    for row in [["Run 7"], [], ["x (m)", "t (s)", "u", "remark"], *([*r, "ok"] for r in ROWS)]:
        book.active.append(row)
    book.save(path)


def zipped(path, text=TEXT):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", text)


WRITERS = {
    "spaces.dat": comsol,
    "commas.csv": lambda p: comsol(p, ","),
    "swept.txt": lambda p: comsol(p, suffix=", Re=100"),
    "grid.mat": lambda p: scipy.io.savemat(p, {"x": X, "t": T, "u": GRID, "note": "rod"}),
    "turned.mat": lambda p: scipy.io.savemat(p, {"x": X[:, None], "t": T, "u": GRID.T}),
    "hdf5.mat": lambda p: matlab_73(p, x=X, t=T, u=GRID),
    "grid.npz": lambda p: np.savez(p, x=X, t=T, u=GRID, nu=0.01),
    "meshgrid.npz": lambda p: np.savez(p, x=X + 0 * GRID, t=T[:, None] + 0 * GRID, u=GRID),
    "columns.npz": lambda p: np.savez(p, **dict(zip("xtu", np.array(ROWS).T, strict=True))),
    "book.xlsx": workbook,
    "a.csv.gz": lambda p: p.write_bytes(gzip.compress(TEXT.encode())),
    "a.csv.bz2": lambda p: p.write_bytes(bz2.compress(TEXT.encode())),
    "a.csv.xz": lambda p: p.write_bytes(lzma.compress(TEXT.encode())),
    "a.zip": zipped,
}


def read(path, coordinates=("x", "t"), **keys):
    found = DataTable(file=path, **keys).read(path.parent, coordinates)
    columns = found.take([*coordinates, "u"], [], ["u"])
    return sorted(zip(*(columns[name].tolist() for name in [*coordinates, "u"]), strict=True))


def study(**keys):
    terms = {"pde": {"equation": "u_t = 10", "points": 4}}
    return load_study({"domain": {"x": [0, 1], "t": [0, 1]}, "terms": terms} | keys)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name) == ROWS


@pytest.mark.parametrize("name", ["spaces.dat", "hdf5.mat", "book.xlsx"])
def test_a_bare_reference_is_compared_at_its_own_points_and_outlives_its_file(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    stored = json.dumps(plain(study(exact={"u": str(path)}).model_dump()))
    path.unlink()
    experiment = Experiment(load_study(json.loads(stored)))
    points = np.asarray(experiment.test_points)
    assert sorted(map(tuple, points.tolist())) == [row[:2] for row in ROWS]
    np.testing.assert_allclose(experiment.problem.exact(points)[0], points @ [1, 10])


def test_a_grid_serves_as_measurements_and_as_a_coefficient(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=X, t=T, usol=GRID)
    terms = {
        "data": {"equation": "u = usol", "points": str(path)},
        "between": {"equation": "u = k", "points": [[0.7, 0.4]]},
    }
    k = {"table": str(path), "interpolation": "linear"}
    for term in Experiment(study(terms=terms, define={"k": k})).problem.terms:
        np.testing.assert_allclose(term.linearise()[1], np.asarray(term.points) @ [1, 10])


@pytest.mark.parametrize("write", [np.savez, matlab_73])
def test_a_square_grid_asks_for_the_order_of_its_axes(write, tmp_path):
    path = tmp_path / ("a.npz" if write is np.savez else "a.mat")
    write(path, x=X[:3], t=T, usol=GRID[:, :3])
    with pytest.raises(InputError, match=r"order of the axes of 'u' is ambiguous.*axes = \["):
        read(path, rename={"usol": "u"})
    assert read(path, rename={"usol": "u"}, axes=["t", "x"]) == ROWS[:9]
    assert read(path, rename={"usol": "u"}, axes=["x", "t"]) != ROWS[:9]


def test_one_solution_of_a_parametric_sweep_must_be_chosen(tmp_path):
    (path := tmp_path / "a.txt").write_text(f"{HEAD}% x  u @ Re=10  u @ Re=100\n0 1 2\n1 3 4\n")
    with pytest.raises(InputError, match=r"2 values of Re.*parameters = \{Re = 10\}"):
        read(path, ["x"])
    assert read(path, ["x"], parameters={"Re": 100}) == [(0, 2), (1, 4)]


def test_the_points_outside_a_solvers_geometry_are_left_out(tmp_path):
    (path := tmp_path / "a.txt").write_text(f"{HEAD}% x  u (K)\n0 1\n0.5 NaN\n1 3\n")
    assert read(path, ["x"]) == [(0, 1), (1, 3)]
    np.savez(path := tmp_path / "a.npz", x=X, t=T, u=np.where(GRID == 1.25, np.nan, GRID))
    assert len(Experiment(study(exact={"u": str(path)})).test_points) == len(ROWS) - 1


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    np.savez(path := tmp_path / "a.npz", x=X, t=T, u=GRID, settings=np.array([Trap()]))
    assert read(path) == ROWS
    assert not (tmp_path / "opened").exists()


LARGE = {
    "a.gz": lambda p: p.write_bytes(gzip.compress(b"x,u\n" + b"0,0\n" * 50_000)),
    "a.zip": lambda p: zipped(p, "x,u\n" + "0,0\n" * 50_000),
    "a.npz": lambda p: np.savez_compressed(p, x=np.zeros(50_000)),
    "a.mat": lambda p: scipy.io.savemat(p, {"x": np.zeros(50_000)}, do_compression=True),
    "b.mat": lambda p: matlab_73(p, x=np.zeros(50_000)),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_size_limit_holds_after_decompression(name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES", 100_000)
    LARGE[name](path := tmp_path / name)
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match="at most 100,000 bytes once it is decompressed"):
        read(path, ["x"])


@pytest.mark.parametrize("name", [n for n in WRITERS if n[-3:] not in ("dat", "csv", "txt")])
def test_a_file_that_was_cut_short_is_refused_by_name(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: it is damaged"):
        read(path)
