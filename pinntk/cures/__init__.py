"""The search for a set-up that reaches a target, within a time."""
