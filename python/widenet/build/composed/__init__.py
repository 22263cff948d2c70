"""Networks built along the graph of a formula, for `verify.composed` to check."""
