"""Runs the commands of docs/gallery.md, and draws each finding's picture for that page.

uv run python experiments/gallery.py [KIND ...]
"""

import contextlib
import re
import shlex
import sys
import tempfile
from pathlib import Path

from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app

DOCS = Path(__file__).absolute().parents[1] / "docs"
PAGE = (DOCS / "gallery.md").read_text("utf-8")
COMMANDS = dict(re.findall(r"^## (\S+)\n.*?```sh\npinntk (.*?)```", PAGE, re.S | re.M))


def analysed(kind: str) -> pinntk.Result:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("string.toml").write_text(PAGE.split("```toml\n")[1].split("```")[0], "utf-8")
        arguments = [*shlex.split(COMMANDS[kind].replace("\\\n", " ")), "--out", "out"]
        CliRunner().invoke(app, arguments, catch_exceptions=False)
        return pinntk.load("out")


if __name__ == "__main__":
    (DOCS / "images/gallery").mkdir(exist_ok=True)
    for kind in sys.argv[1:] or COMMANDS:
        result = analysed(kind)
        print(
            kind,
            result["diagnosis"]["estimated_error"],
            *(f"\n  {f['kind']}: {f['remedy']}" for f in result["findings"]),
        )
        if figure := result.figures().get(kind):
            figure.savefig(DOCS / f"images/gallery/{kind}.png", dpi=80)
