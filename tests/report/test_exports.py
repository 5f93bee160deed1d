import shutil
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app


def exported(folder, kind):
    return CliRunner().invoke(
        app, ["report", str(folder), "--figures", kind], catch_exceptions=False
    )


def test_figures_have_a_columns_width_and_their_own_numbers(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format1", tmp_path / "run")
    assert exported(folder, "png").exit_code == 0
    result, table = pinntk.load(folder), pd.read_csv(folder / "figures/solution.csv")
    assert {path.stem for path in folder.glob("figures/*.png")} == set(result.figures())
    assert matplotlib.image.imread(folder / "figures/solution.png").shape[1] == 3.4 * 300
    np.testing.assert_allclose(table.y[table.series == "network"], result.arrays["solution"][-1, 0])


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_only_our_own_figures_are_replaced(tmp_path, kind):
    folder = shutil.copytree(Path(__file__).parents[1] / "format1-sweep", tmp_path / "run")
    assert [exported(folder, kind).exit_code for _ in range(2)] == [0, 0]
    next(folder.glob(f"figures/*.{kind}")).write_text("mine")
    assert "did not write" in exported(folder, kind).stderr
    assert "expected pdf, svg, png" in exported(folder, "jpg").stderr
