"""Simulated traffic, as arrays of packets. Nothing here touches a network."""
