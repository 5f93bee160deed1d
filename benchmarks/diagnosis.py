"""The seconds of `diagnose` on DeepXDE's Burgers example, for the row `deepxde` of commands.py.

The one argument names a file for the weights, which 2,000 of DeepXDE's Adam steps make once.
"""

import contextlib
import json
import sys
import time
from pathlib import Path

import deepxde as dde
import torch
from deepxde_step import burgers

import pinntk

STEPS = 2000

if __name__ == "__main__":
    dde.config.set_random_seed(0)
    data, sizes = burgers()
    model = dde.Model(data, dde.nn.FNN(sizes, "tanh", "Glorot normal"))
    weights = Path(sys.argv[1])
    with contextlib.redirect_stdout(sys.stderr):
        model.compile("adam", lr=1e-3, verbose=0)
        model.train(iterations=1 if weights.exists() else STEPS, display_every=10**6, verbose=0)
    if not weights.exists():
        torch.save([model.net.state_dict(), model.opt.state_dict()], weights)
    for part, state in zip((model.net, model.opt), torch.load(weights), strict=True):
        part.load_state_dict(state)
    model.train_state.step = STEPS
    seconds = {}
    for call in ("first call", "second call"):
        began = time.perf_counter()
        said = pinntk.diagnose(model)["diagnosis"]
        seconds[call] = time.perf_counter() - began
    print(json.dumps([seconds, said["estimated_error"]]))
