import re
from pathlib import Path

import pytest

import pinntk
from pinntk.studies.setup import Setup

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def run(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def test_the_readme_example_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run("README.md")
    assert "success, with a relative error" in capsys.readouterr().out


def test_the_python_page_runs():
    names = run("docs/python.md")
    assert (names["finite"].shape, names["infinite"].shape) == ((24, 24), (18, 18))
    assert abs(names["residuals"][-1]).mean() < abs(names["residuals"][0]).mean()


@pytest.mark.parametrize(("number", "rows"), [(0, 176), (1, 130)])
def test_the_study_files_load(number, rows, tmp_path):
    (tmp_path / "study.toml").write_text(blocks("docs/study-file.md", "toml")[number])
    assert len(Setup(pinntk.load_study(tmp_path / "study.toml")).rows) == rows
