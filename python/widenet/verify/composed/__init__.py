"""Proofs piece by piece, along the graph of a formula. docs/proofs.md has the argument."""
