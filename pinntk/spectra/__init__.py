"""K on a problem's rows: the route to it, its modes and its validity."""
