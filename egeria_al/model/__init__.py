"""A feature recipe, an ensemble and classes as one value, one file, and the way to map images with it."""
