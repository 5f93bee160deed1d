"""The kernel matrix K of a problem: how it is held, its modes of training, and its validity."""
