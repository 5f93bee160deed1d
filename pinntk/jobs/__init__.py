"""One file for each job on a single study."""
