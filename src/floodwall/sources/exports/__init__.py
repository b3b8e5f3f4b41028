"""NetFlow, IPFIX and sFlow, from captures, IPFIX files and a collector."""
