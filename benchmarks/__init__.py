"""Floodwall beside its peers, at scale and under a long load. The Makefile runs these."""
