"""The experiments and benchmarks are too slow to run here, but what they import must exist."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *(from pinntk[\w.]* import (?:\([^)]*\)|.*))$", re.M)  # also inside strings


@pytest.mark.parametrize("folder", ["experiments", "benchmarks", "tests"])
def test_every_name_that_a_script_imports_exists(folder):
    lines = {
        line
        for path in (ROOT / folder).rglob("*.py")
        for line in IMPORT.findall(path.read_text("utf-8"))
    }
    assert lines
    for node in (ast.parse(line).body[0] for line in lines):
        for alias in node.names:
            if not node.module.startswith(("pinntk.interop.deepxde", "pinntk.networks.adapters.")):
                pkgutil.resolve_name(f"{node.module}.{alias.name}")
