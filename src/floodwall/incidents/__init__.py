"""From packets to incidents: which address is under which attack."""
