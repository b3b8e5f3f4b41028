"""Training, attacking and gating whatever judges incidents."""
