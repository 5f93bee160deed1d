"""Small helpers that know nothing of PINNs, and that any other package may import."""
