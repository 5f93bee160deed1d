"""Network descriptions, their Flax modules, and users' own models."""
