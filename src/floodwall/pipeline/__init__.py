"""Making a workspace and running its DVC pipeline."""
