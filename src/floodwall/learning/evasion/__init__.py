"""Attacks on our own models, and the training sets hardened with them."""
