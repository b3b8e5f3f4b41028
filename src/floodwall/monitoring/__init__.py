"""Watching what is served: the traffic log, drift, challengers and notifications."""
