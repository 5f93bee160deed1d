"""Runs a small traced program in NumPy, where compiling it would take far longer than its work.

`choice.py` decides, `steps.py` walks through the program, and `primitives.py` has each operation.
"""
