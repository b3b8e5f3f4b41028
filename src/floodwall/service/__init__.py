"""The HTTP interface. A workspace's serving/service.py runs it under BentoML."""
