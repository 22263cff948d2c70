"""Proofs: tracing formulas, bounding errors and bounding outputs."""
