"""From bytes to flows and records."""
