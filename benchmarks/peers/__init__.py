"""What people would use instead, each as its own documentation suggests, and none of it handicapped."""
