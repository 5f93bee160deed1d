"""Training that the user runs in their own code, as pinntk sees it."""
