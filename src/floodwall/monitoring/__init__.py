"""The traffic log and the drift check."""
