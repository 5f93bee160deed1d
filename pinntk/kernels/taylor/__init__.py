"""The tuned engine: truncated Taylor series carried through the layers of a perceptron."""
