"""The problems here are tiny, so nearly all the time goes into importing and compiling.

Settings are made in the environment, before NumPy and JAX load, so that the processes which tests
start get them too. `XLA_FLAGS= pytest` compiles as a user's job does.
"""

import gc
import importlib.metadata
import os
import sys
from pathlib import Path

import pytest

QUICK_COMPILATION = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it lacks
    QUICK_COMPILATION.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILATION))
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # which lowering would write out
os.environ["DDE_BACKEND"] = "pytorch"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a worker of its own

# uv installs no bytecode, and many containers forbid writing it, which triples an import's time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPYCACHEPREFIX"] = str(Path(__file__).parents[1] / ".bytecode_cache")
sys.dont_write_bytecode, sys.pycache_prefix = False, os.environ["PYTHONPYCACHEPREFIX"]
gc.set_threshold(50_000, 20, 100)  # tracing makes millions of objects, few of them in cycles

import jax  # noqa: E402

jax.config.update("jax_enable_x64", True)


@pytest.fixture(autouse=True)
def _figures_without_rendering(request, monkeypatch):
    """A report's figures are built in every test, but only tests/report turns them into images."""
    if request.path.parent.name != "report":
        monkeypatch.setattr("pinntk.report.html.as_source", lambda figure: "")


@pytest.fixture
def train():
    """Trains a kernel's model on a problem, at a given learning rate."""
    from pinntk.training import loop
    from pinntk.training.objective import Objective
    from pinntk.training.plan import Plan
    from pinntk.training.run import Checkpoint

    def trained(kernel, problem, settings, rate, stops):
        state = kernel.model.params, problem.unknowns
        start = Checkpoint(0, state, Objective.of(kernel, problem.terms))
        run = Plan(settings, problem).run(start, rate)
        loop.advance([run], stops)
        return run

    return trained
