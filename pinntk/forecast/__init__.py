"""Where training will get to."""
