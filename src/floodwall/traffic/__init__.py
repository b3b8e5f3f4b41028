"""What a flow record is, and how files and packets become records."""
