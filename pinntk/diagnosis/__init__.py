"""The evidence about a network, and the causes of its failure."""
