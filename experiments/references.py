"""Solutions without a closed form, on a grid: points as [count, (x, t)], and the values there."""

import numpy as np
import scipy.special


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


def cole_hopf(x: np.ndarray, t: np.ndarray, nu: float = 0.01 / np.pi) -> np.ndarray:
    """Burgers' solution from −sin πx, as a ratio of two Gaussian integrals."""
    z = np.linspace(-12, 12, 1201)
    y = x[:, None] - np.sqrt(4 * nu * t)[:, None] * z
    weights = scipy.special.softmax(-(z**2) - np.cos(np.pi * y) / (2 * np.pi * nu), axis=1)
    return -(np.sin(np.pi * y) * weights).sum(axis=1)


def burgers() -> tuple[np.ndarray, np.ndarray]:
    points = _grid(np.linspace(-1, 1, 256), np.linspace(0, 1, 51))
    return points, cole_hopf(*points.T)
