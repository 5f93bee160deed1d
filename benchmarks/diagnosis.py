"""`diagnose` on DeepXDE's Burgers example, beside 2,000 of DeepXDE's own Adam steps.

DDE_BACKEND=pytorch uv run python benchmarks/diagnosis.py
"""

import time

import deepxde as dde
from deepxde_step import burgers

import pinntk

if __name__ == "__main__":
    data, sizes = burgers()
    model = dde.Model(data, dde.nn.FNN(sizes, "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    began = time.perf_counter()
    model.train(iterations=2000, display_every=10**6, verbose=0)
    training = time.perf_counter() - began
    for call in ("first", "second"):
        began = time.perf_counter()
        said = pinntk.diagnose(model)["diagnosis"]
        took = time.perf_counter() - began
        print(
            f"{call} call: {took:.0f} s, {took / training:.1f} times the training's {training:.0f}"
        )
    print(said["verdict"], said["estimated_error"], said["error_range"])
