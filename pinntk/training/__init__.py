"""Real training, with Optax under `jit` and `scan`."""
