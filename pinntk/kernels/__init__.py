"""Classical, infinite-width and finite-width kernels between batches of functionals."""
