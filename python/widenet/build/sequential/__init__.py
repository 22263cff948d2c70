"""The route for a small budget of calls: a sequential design for kriging, and a network's copy."""
