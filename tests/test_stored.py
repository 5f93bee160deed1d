import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli import app
from pinntk.results import folders


@pytest.fixture
def stored(tmp_path):
    """An analysis as the first pinntk of format 1 wrote it. It must never be written anew."""
    return shutil.copytree(Path(__file__).parent / "format1", tmp_path / "stored")


def report(folder):
    return CliRunner().invoke(app, ["report", str(folder)], catch_exceptions=False)


def test_a_result_of_format_1_loads_and_is_drawn_again(stored):
    result = pinntk.load(stored)
    eigenvalues = np.linalg.eigvalsh(result.arrays["kernel_infinite"])[::-1]
    assert result["spectra"]["infinite"]["eigenvalues"][:3] == pytest.approx(eigenvalues[:3])
    assert pinntk.load_study(result["study"]).network.width == 8
    assert "spectral-bias" in report(stored).stdout
    assert (stored / "report.html").read_text("utf-8").count("<figure>") == 8
    assert folders.output_folder(stored) == stored


def test_a_title_stays_text_in_a_notebook_and_a_terminal(stored, capsys):
    from pinntk.report import terminal

    result = pinntk.load(stored)
    result["study"]["title"] = "<script>[red]\x1b[2J"
    assert "&lt;script&gt;" in result._repr_html_()
    terminal.show(result.summary, None)
    assert r"<script>[red]\x1b[2J" in capsys.readouterr().out


def test_what_cannot_be_read_gets_a_message(stored, tmp_path):
    assert "holds no result" in report(tmp_path).stderr
    np.savez(stored / "arrays.npz", test_points=np.array([{}]))
    assert "Object arrays cannot be loaded" in report(stored).stderr
    summary = json.loads((stored / "summary.json").read_text())
    (stored / "summary.json").write_text(json.dumps(summary | {"format": 2}))
    assert "format 2" in report(stored).stderr


@pytest.mark.parametrize("name", [*folders.RUN_FILES, "results.csv", "K.npy"])
def test_a_file_of_the_users_is_kept_even_beside_a_result(stored, name):
    (stored / name).write_text('{"seed,status,cause": 1}')
    with pytest.raises(pinntk.InputError, match="did not write"):
        folders.output_folder(stored, [name])
    with pytest.raises(pinntk.InputError, match="did not write"):
        folders.write_text(stored / name, "ours")
    assert (stored / name).read_text() == '{"seed,status,cause": 1}'
    assert not list(stored.glob(".*"))


def test_only_our_own_matrix_is_replaced(tmp_path):
    for size in (2, 3):
        folders.write_matrix(tmp_path / "K.npy", np.tri(size).T)
    np.testing.assert_array_equal(np.load(tmp_path / "K.npy"), np.tri(3).T)
    np.save(tmp_path / "K.npy", np.eye(3))
    with pytest.raises(pinntk.InputError, match="did not write"):
        folders.write_matrix(tmp_path / "K.npy", np.eye(2))


@pytest.mark.parametrize("damage", [lambda b: b[:900], lambda b: b[:900] + bytes(99) + b[999:]])
def test_a_damaged_archive_is_named(stored, damage):
    (stored / "arrays.npz").write_bytes(damage((stored / "arrays.npz").read_bytes()))
    outcome = report(stored)
    assert outcome.exit_code == 2 and "arrays.npz: it cannot be read" in outcome.stderr


def test_a_summary_beside_another_runs_arrays_is_refused(stored):
    tests = Path(__file__).parent
    first, second, *_ = sorted(tests.glob("format1-sweep/runs/*"))
    for summary, arrays in [(first, second), (tests / "format1-solve", tests / "format1")]:
        shutil.copy(summary / "summary.json", stored)
        shutil.copy(arrays / "arrays.npz", stored)
        assert "does not belong" in report(stored).stderr
    # With a checksum, the last bit of one weight is enough.
    result = pinntk.load(tests / "format1-model")
    shutil.copy(tests / "format1-model/summary.json", stored)
    name = next(name for name in result.arrays if name.startswith("model/"))
    np.savez(stored / "arrays.npz", **result.arrays | {name: np.nextafter(result.arrays[name], 9)})
    assert "does not belong" in report(stored).stderr
