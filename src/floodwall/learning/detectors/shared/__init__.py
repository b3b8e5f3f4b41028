"""What the detectors share: their contract, training loops and export."""
