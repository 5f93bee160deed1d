"""Forecasts of training, made by freezing the kernel of a network."""
