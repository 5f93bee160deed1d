import os

import jax
import pytest

from pinntk.util.precision import computing

KEY = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.mark.parametrize(("stated", "seen"), [(None, "false"), ("true", "true")])
def test_a_job_starts_jax_without_reserving_a_gpu_unless_the_user_does(stated, seen, monkeypatch):
    settings = []
    monkeypatch.delenv(KEY, raising=False)
    if stated:
        monkeypatch.setenv(KEY, stated)
    monkeypatch.setattr(jax, "default_backend", lambda: settings.append(os.getenv(KEY)) or "cpu")
    with computing():
        assert settings[0] == seen and os.getenv(KEY) == stated
