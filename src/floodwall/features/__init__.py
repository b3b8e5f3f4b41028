"""Transforms and selectors."""
