"""Domains, sampling and loss terms."""
