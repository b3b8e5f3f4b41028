"""Labelling, merging and splitting what the models learn from."""
