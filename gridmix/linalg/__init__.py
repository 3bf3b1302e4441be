"""Linear algebra for Markov chains that keeps small probabilities and small gaps accurate."""
