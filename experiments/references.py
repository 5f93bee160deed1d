"""Solutions without a closed form, on a grid: points as [count, (x, t)], and the values there."""

import numpy as np


def _grid(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.stack([axis.ravel() for axis in np.meshgrid(x, t)], axis=1)


def allen_cahn(modes: int = 2048, steps: int = 4000) -> tuple[np.ndarray, np.ndarray]:
    """By Strang splitting: the diffusion is exact in Fourier space, and the reaction in x."""
    x, h = np.linspace(-1, 1, modes, endpoint=False), 1 / steps
    diffusion = np.exp(-1e-4 * (np.pi * np.arange(modes // 2 + 1)) ** 2 * h / 2)
    u = x**2 * np.cos(np.pi * x)
    kept = [u]
    for step in range(1, steps + 1):
        u = np.fft.irfft(diffusion * np.fft.rfft(u))
        u = u / np.sqrt(u**2 + (1 - u**2) * np.exp(-10 * h))
        u = np.fft.irfft(diffusion * np.fft.rfft(u))
        kept += [u] * (step % (steps // 50) == 0)
    every = modes // 256
    return _grid(x[::every], np.linspace(0, 1, 51)), np.array(kept)[:, ::every].ravel()
