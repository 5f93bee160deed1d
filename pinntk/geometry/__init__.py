"""The region in which a problem is posed: its shapes, and points and normals drawn from it."""
