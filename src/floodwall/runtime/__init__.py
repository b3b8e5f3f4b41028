"""What a deployed detector needs: bundle, registry and scorer."""
