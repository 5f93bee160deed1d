"""Loss terms at points, and the tables that they read."""
