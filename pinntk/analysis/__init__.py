"""Validity, spectra, predicted dynamics, findings and Gaussian processes."""
