"""Many variants of a study, for `compare` and `sweep`: planned, batched, stored and tabulated."""
