"""Eigenvalues with noise floors, and factorisations of kernel matrices."""
