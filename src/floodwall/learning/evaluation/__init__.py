"""Metrics, thresholds and gates."""
