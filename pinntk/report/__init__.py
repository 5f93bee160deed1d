"""Figures, HTML and terminal output, drawn from stored results alone."""
