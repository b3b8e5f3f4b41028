"""What the commands, the stages and the flows do with files, processes and other machines."""
