"""Gaussian processes on linear functionals."""
