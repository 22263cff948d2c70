"""Ways to build a network from a function or from data."""
