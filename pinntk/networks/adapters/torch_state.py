"""The state of a user's PyTorch module: reading it, and leaving it as it was."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from pinntk.util.precision import float_type
from pinntk.util.random_states import kept_random_states


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy of a tensor as a NumPy array, in the precision in force."""
    plain = tensor.detach().cpu()
    floating = plain.is_floating_point()
    return plain.double().numpy().astype(float_type()) if floating else plain.numpy().copy()


def trained(module: torch.nn.Module) -> list[torch.Tensor]:
    """The module's parameters that require a gradient."""
    return [weight for weight in module.parameters() if weight.requires_grad]


@contextlib.contextmanager
def untouched(module: torch.nn.Module) -> Iterator[None]:
    """Puts the module in evaluation mode, and afterwards undoes what running it may have changed.

    That is its modes, its buffers, each parameter's `grad`, and the global random states of
    PyTorch, NumPy and Python.
    """
    modes = {layer: layer.training for layer in module.modules()}
    gradients = [(weight, weight.grad) for weight in module.parameters()]
    kept = [*module.buffers(), *(gradient for _, gradient in gradients if gradient is not None)]
    contents = [tensor.detach().clone() for tensor in kept]
    try:
        with kept_random_states(), torch.random.fork_rng(devices=[]), torch.enable_grad():
            module.eval()
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for tensor, content in zip(kept, contents, strict=True):
            tensor.data.copy_(content)
        for weight, gradient in gradients:
            if weight.grad is not gradient:
                weight.grad = gradient


def notes_on_mode(module: torch.nn.Module) -> tuple[str, ...]:
    """A note if a layer that is in training mode now is another function in evaluation mode."""
    for path, layer in module.named_modules():
        drops = "Dropout" in type(layer).__name__ and vars(layer).get("p")
        if layer.training and (drops or getattr(layer, "track_running_stats", False)):
            return (
                f"The layer {path} ({type(layer).__name__}) is in training mode. All figures are "
                "those of evaluation mode, so call model.eval() before you use the model.",
            )
    return ()
