"""The Taylor engine: infinite-width kernels by truncated Taylor series through the layers."""
