"""Runs a small jitted program without the full compiling that would take longer than its work.

`choice.py` decides, from the program's size in `size.py`. `rough.py` compiles with little
optimisation. `steps.py` runs the program in NumPy, and `primitives.py` has each operation for that.
"""
