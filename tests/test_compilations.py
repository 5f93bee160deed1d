"""Compiling is most of a small job, and one stray `jnp` call outside `jit` adds to it."""

import json
import subprocess
import sys

import pytest

STUDY = """
[domain]
x = [0, 1]

[exact]
u = "sin(k*x)"

[define]
k = 9

[terms.pde]
equation = "u_x + u = exact(u_x + u)"
points = 10

[terms.start]
equation = "u = 0"
on = "x = 0"

[network]
depth = 1
width = 8
activation = "erf"

[training]
steps = 20
"""
OWN = """
import jax.numpy as jnp, numpy as np
def model():
    return (lambda weights, x: weights @ jnp.sin(np.arange(1, 4) * x[0])), np.ones(3)
"""
COUNTED = """
import json, sys
import jax
from typer.testing import CliRunner
from pinntk.cli import app

names, found = [], {}
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **more: "backend_compile" in event and names.append(more.get("fun_name"))
)
for command in sys.argv[1:]:
    if "--seed=" not in command:
        jax.clear_caches()
    done = CliRunner().invoke(app, command.split())
    assert done.exit_code == 0, done.output
    found[command], names[:] = names[:], []
print(json.dumps(found))
"""
# Each starts cold, but one with a seed follows the command before it, with other values.
MOST = {
    "kernel s.toml --out k.npy": 4,
    "spectrum s.toml --finite": 1,
    "solve s.toml": 11,
    "analyse s.toml --out a": 8,
    "analyse s.toml --out b --seed=1 --set define.k=8 --set network.w_std=1.4": 0,
    "analyse s.toml --out f --seed=1 --set terms.pde.points=12": 0,
    "cure s.toml --set define.k=1 --out g": 46,
    "diagnose s.toml --model own:model --out e": 2,
    "evaluate a --points p.csv --out u.csv": 3,
    "report a": 0,
    "compare s.toml --vary define.k=1,2 --seeds 2": 3,
    "compare s.toml --vary define.k=3,4 --seeds 2 --seed=5 --out d": 0,
    "sweep s.toml --vary define.k=1,2 --seeds 2": 12,
    "sweep s.toml --vary define.k=3,4 --seeds 2 --seed=5 --out c": 0,
}


@pytest.mark.slow
def test_no_command_compiles_more_than_it_did(tmp_path):
    (tmp_path / "s.toml").write_text(STUDY)
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "p.csv").write_text("x\n0.1\n0.2\n")
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", COUNTED, *MOST], cwd=tmp_path)
    )
    assert found["kernel s.toml --out k.npy"]  # so the listener hears
    assert {command: names for command, names in found.items() if len(names) > MOST[command]} == {}
