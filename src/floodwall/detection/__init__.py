"""From flows to incidents: which address is under which attack."""
