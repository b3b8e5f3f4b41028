"""A user's folder: where things are in it, its settings, and the files that it begins with."""
