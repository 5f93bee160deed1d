"""The commands under other encodings, backends and caches than ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.util import compilation_cache


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format1-solve", tmp_path / "λ")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_an_example_is_utf_8_under_any_encoding(encoding):
    assert not all(text.isascii() for text in pinntk.examples().values())
    for name, text in pinntk.examples().items():
        result = CliRunner(charset=encoding).invoke(app, ["examples", name], catch_exceptions=False)
        assert result.stdout_bytes.decode("utf-8") == text


def test_the_list_of_examples_has_a_gap_after_any_name(monkeypatch):
    monkeypatch.setattr(pinntk, "examples", lambda: {"a": "# Ψ\n", "b" * 30: "# Two\n"})
    listing = CliRunner(charset="cp1252").invoke(app, ["examples"], catch_exceptions=False).stdout
    assert listing.splitlines() == ["a" + " " * 31 + "\\u03a8", "b" * 30 + "  Two"]


def test_a_report_is_drawn_under_a_missing_backend_and_a_narrow_encoding(stored):
    inherited = {"MPLBACKEND": "absent", "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-c", "from pinntk.cli import main; main()", "report", stored]
    environment = os.environ | inherited
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    assert b"\\u03bb" in output
    assert "data:image/svg+xml" in (stored / "report.html").read_text("utf-8")


def test_a_notebook_keeps_its_backend():
    code = """
import os, pinntk.report.figures, matplotlib
assert matplotlib.get_backend() == os.environ["MPLBACKEND"] == "pdf"
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"MPLBACKEND": "pdf"}, check=True)


@pytest.mark.parametrize(
    ("own", "limit"),
    [({}, "100000000"), ({"MAX_SIZE": "-1"}, "-1"), ({"DIR": "mine"}, None)],
)
def test_only_our_own_cache_gets_a_limit_unasked(own, limit, tmp_path, monkeypatch):
    environment = {f"JAX_COMPILATION_CACHE_{key}": value for key, value in own.items()}
    monkeypatch.setattr(os, "environ", environment | {"XDG_CACHE_HOME": str(tmp_path)})
    compilation_cache.configure()
    assert os.environ.get("JAX_COMPILATION_CACHE_MAX_SIZE") == limit
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == own.get("DIR", str(tmp_path / "pinntk"))


COMPILING = """
import sys
from pinntk.util import compilation_cache
compilation_cache.MOST_BYTES = 40_000
compilation_cache.configure()
import jax
for size in range(int(sys.argv[1]), 40, 2):
    jax.jit(lambda x: x + 1)(jax.numpy.ones(size))
"""


def test_two_commands_at_once_keep_a_cache_that_had_no_limit_within_one(tmp_path):
    (folder := tmp_path / "pinntk").mkdir()
    for number in range(10):
        (folder / f"old{number}-cache").write_bytes(bytes(10_000))
    environment = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k} | {
        "XDG_CACHE_HOME": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-W", "error::UserWarning", "-c", COMPILING]
    both = [subprocess.Popen([*command, first], env=environment) for first in "12"]
    assert [process.wait() for process in both] == [0, 0]
    assert not list(folder.glob("old*"))
    assert 30_000 < sum(entry.stat().st_size for entry in folder.glob("*-cache")) <= 40_000
