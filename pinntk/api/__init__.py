"""The functions and classes that users call from Python, and the results that they get."""
