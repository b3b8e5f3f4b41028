"""Selecting features, and preparing them for a model."""
