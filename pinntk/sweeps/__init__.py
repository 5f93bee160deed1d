"""Many runs: comparisons and sweeps, in batches, here or on a cluster."""
