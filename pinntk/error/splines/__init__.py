"""A second solver, which owes nothing to the network: least squares over splines, refined."""
