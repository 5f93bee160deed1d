"""The experiments and benchmarks are too slow to run here, but what they import must exist."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *(from pinntk[\w.]* import (?:\([^)]*\)|.*))$", re.M)  # also inside strings
# These need optional libraries, or are those of an older release that a benchmark compares with.
UNCHECKED = "pinntk.interop.deepxde", "pinntk.networks.adapters.", "pinntk.studies"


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
            if not node.module.startswith(UNCHECKED):
                pkgutil.resolve_name(f"{node.module}.{alias.name}")
