"""What to drop, and telling the operator's own tools."""
