"""Tables of numbers that users bring: their file formats, their cells and their checks."""
