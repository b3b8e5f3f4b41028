"""Generators of synthetic records, and their fidelity."""
