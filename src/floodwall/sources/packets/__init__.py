"""Captures, and the meter that makes flows of their packets."""
