import os
import subprocess
import sys

WITHOUT_FLOAT64 = """
import sys, jax
before = dict(jax.config.values)
import pinntk
for name in pinntk.__all__:
    getattr(pinntk, name)
study = {"domain": {"x": (0, 1)}, "terms": {"a": {"equation": "u = 0", "points": [0.1, 0.7]}}}
matrix = pinntk.kernel_matrix(study | {"kernel": {}})
assert abs(float(matrix[0, 1]) - 0.835270211411272) < 1e-15  # exp(-0.6² / 2)
assert before.items() <= jax.config.values.items() and not jax.config.jax_enable_x64
assert "tensorflow" not in sys.modules
"""


def test_a_job_is_in_float64_while_jax_keeps_its_settings():
    environment = os.environ | {"JAX_ENABLE_X64": "0"}
    subprocess.run([sys.executable, "-c", WITHOUT_FLOAT64], check=True, env=environment)
