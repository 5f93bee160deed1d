"""Study files, the jobs that run them, and stored results."""
