import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app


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


@pytest.mark.parametrize("damage", [lambda b: b[:900], lambda b: b[:900] + bytes(99) + b[999:]])
def test_a_damaged_archive_is_named(stored, damage):
    (stored / "arrays.npz").write_bytes(damage((stored / "arrays.npz").read_bytes()))
    outcome = report(stored)
    assert outcome.exit_code == 2 and "arrays.npz: it cannot be read" in outcome.stderr


def test_a_summary_beside_another_runs_arrays_is_refused(stored):
    tests = Path(__file__).parent
    # The last bit of one weight is enough.
    result = pinntk.load(tests / "format1-model")
    shutil.copy(tests / "format1-model/summary.json", stored)
    name = next(name for name in result.arrays if name.startswith("model/"))
    np.savez(stored / "arrays.npz", **result.arrays | {name: np.nextafter(result.arrays[name], 9)})
    assert "does not belong" in report(stored).stderr
