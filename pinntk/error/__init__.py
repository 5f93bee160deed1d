"""Estimates a network's error without an exact solution, and checks that the problem has one.

`accuracy.Accuracy` is the way in. `held_out` linearises the problem about the network, which gives
a `Formulation`. The `estimators` turn that into an `ErrorEstimate`, `scale` and `interval` into
relative errors with ranges, and `wellposedness` asks whether there are many solutions or none.
"""
