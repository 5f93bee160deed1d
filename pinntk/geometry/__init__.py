"""Shapes, their points and their normals."""
