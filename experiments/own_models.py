"""One interface to the plain PyTorch and the DeepXDE PINNs that `own_pinns.py` measures.

    model = own_models.build("torch_burgers")
    model.load(Path("pinntk-out/own_pinns/adam/torch_burgers.pt"))
    pinntk.diagnose(*model.arguments())
    model.error()

Importing this module does not import JAX, so a process can still choose its cores.
"""

import abc
from pathlib import Path
from typing import Any

import deepxde_problems
import numpy as np
import pytorch_problems
import torch
from deepxde_problems import dde

NAMES = [
    *(f"torch_{name}" for name in pytorch_problems.PROBLEMS),
    *(f"dde_{name}" for name in deepxde_problems.PROBLEMS),
]
DEEPXDE_FLOAT64 = "robin", "ode_system", "wave", "hole"
TEST_POINTS = 5000


class Model(abc.ABC):
    """A PINN with its author's loss, and the true solution to measure it against."""

    net: torch.nn.Module
    unknowns: dict[str, torch.Tensor]
    steps: int  # The number of Adam steps that its author takes.
    owned: Any  # The object that the author passes to `load_into`.

    @abc.abstractmethod
    def arguments(self) -> tuple[Any, ...]:
        """The positional arguments of `pinntk.diagnose` and `pinntk.cure`."""

    @abc.abstractmethod
    def loss(self) -> torch.Tensor:
        """The author's loss at the author's points."""

    @abc.abstractmethod
    def train(self) -> None:
        """Takes the author's Adam steps."""

    @abc.abstractmethod
    def kernel(self) -> np.ndarray:
        """J Jᵀ from PyTorch's own Jacobian in the weights and the unknowns."""

    @abc.abstractmethod
    def predicted_and_true(self) -> tuple[np.ndarray, np.ndarray]:
        """The network's fields and the true ones, at seeded points of the true region."""

    @property
    def dtype(self) -> torch.dtype:
        return next(self.net.parameters()).dtype

    def trained(self) -> list[torch.Tensor]:
        """The network's weights and the unknowns, each once."""
        return list(dict.fromkeys([*self.net.parameters(), *self.unknowns.values()]))

    def unknown_values(self) -> dict[str, float]:
        return {name: unknown.item() for name, unknown in self.unknowns.items()}

    def error(self) -> float:
        """The relative L2 error of all fields in one norm. The network runs in its own dtype."""
        predicted, true = self.predicted_and_true()
        return float(np.linalg.norm(predicted - true) / np.linalg.norm(true))

    def save(self, path: Path) -> None:
        torch.save({"net": self.net.state_dict(), "unknowns": self.unknown_values()}, path)

    def load(self, path: Path) -> None:
        """Reads the weights and the unknowns that `save` wrote, in this model's own dtype."""
        stored = torch.load(path)
        self.net.load_state_dict(stored["net"])
        with torch.no_grad():
            for name, unknown in self.unknowns.items():
                unknown.fill_(stored["unknowns"][name])


class PlainModel(Model):
    """A problem of `pytorch_problems`."""

    def __init__(self, name: str, small: bool) -> None:
        options = {"dtype": torch.float64, "most": 16} if small else {}
        self.problem = pytorch_problems.build(name, **options)
        self.net = self.owned = self.problem.net
        self.unknowns = self.problem.unknowns
        self.steps = self.problem.steps

    def arguments(self) -> tuple[Any, ...]:
        import pinntk

        return pinntk.Residuals(**self.problem.statement()), self.net

    def loss(self) -> torch.Tensor:
        return self.problem.loss()

    def train(self) -> None:
        optimizer = torch.optim.Adam(self.trained(), lr=self.problem.learning_rate)
        for _ in range(self.steps):
            optimizer.zero_grad()
            self.loss().backward()
            optimizer.step()

    def kernel(self) -> np.ndarray:
        return self.problem.kernel()

    def predicted_and_true(self) -> tuple[np.ndarray, np.ndarray]:
        points = torch.tensor(self.problem.test_points(TEST_POINTS), dtype=self.dtype)
        columns = np.hsplit(points.double().numpy(), points.shape[1])
        return self.problem.predict(points).detach().numpy(), self.problem.solution(*columns)


class DeepXDEModel(Model):
    """A problem of `deepxde_problems`. Building it sets DeepXDE's global dtype and seeds."""

    def __init__(self, name: str, small: bool) -> None:
        dde.config.set_default_float("float64" if small or name in DEEPXDE_FLOAT64 else "float32")
        dde.config.set_random_seed(0)
        self.owned = deepxde_problems.PROBLEMS[name](24 if small else 256, 20)
        self.net = self.owned.net
        variables = self.owned.external_trainable_variables
        self.unknowns = {f"variable_{i}": variable for i, variable in enumerate(variables)}
        self.steps = 4000 if name == "kovasznay" else 3000
        self.test_points = self.owned.data.geom.random_points(TEST_POINTS)

    def arguments(self) -> tuple[Any, ...]:
        return (self.owned,)

    def loss(self) -> torch.Tensor:
        batch = self.owned.data.train_next_batch()
        _, losses = self.owned.outputs_losses_train(*batch)
        return losses.sum()

    def train(self) -> None:
        self.owned.train(iterations=self.steps, display_every=self.steps, verbose=0)

    def kernel(self) -> np.ndarray:
        return deepxde_problems.pytorch_kernel(self.owned)

    def predicted_and_true(self) -> tuple[np.ndarray, np.ndarray]:
        points = torch.tensor(self.test_points, dtype=self.dtype)
        return self.net(points).detach().numpy(), self.owned.data.soln(points.double().numpy())


def build(name: str, small: bool = False) -> Model:
    """The untrained model of one of `NAMES`, which is the same at every call.

    A small model has the same network and functions, but is in float64 and has few points.
    """
    library, problem = name.split("_", 1)
    return {"torch": PlainModel, "dde": DeepXDEModel}[library](problem, small)
